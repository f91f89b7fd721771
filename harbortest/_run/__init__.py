"""Running an agent: the workers, the deadline and the reading of its output."""

"""Running an agent: the worker thread, the deadline and virtual time."""

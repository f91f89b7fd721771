"""A scenario as data, as a replay string, and in words."""

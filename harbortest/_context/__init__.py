"""The current run, and which run a thread or task works for."""

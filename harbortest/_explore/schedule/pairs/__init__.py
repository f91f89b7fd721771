"""Scenarios in which two callers go turn by turn, and the kit changes or adds requests."""

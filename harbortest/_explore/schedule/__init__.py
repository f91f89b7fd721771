"""Plays a scenario in which several callers visit one agent, and pauses them where it says."""

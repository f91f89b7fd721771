"""Explorations: many small trials of one agent, each with a schedule or a fault of its own."""

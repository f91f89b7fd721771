"""Watches the framework."""

"""Tests with real databases: SQLite, and a PostgreSQL that they start."""

"""Checks: functions from events to findings, and the wording of those findings."""

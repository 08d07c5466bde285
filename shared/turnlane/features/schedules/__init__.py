"""Schedules: events that a session gets later."""

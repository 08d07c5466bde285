"""Recorded conversations run against an agent, on the queue at a lower priority."""

"""Sending a share of an agent's sessions to another agent, and comparing the two."""

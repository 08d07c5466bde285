"""Approvals: tool calls that wait for a person. The gate holds them, and the ending turn commits them."""

"""Delegation: another agent works in a child session, and its result comes back as one turn."""

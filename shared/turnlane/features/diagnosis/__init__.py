"""Diagnosis: why a session's customer has had no reply, from its turns, approvals, messages and callbacks."""

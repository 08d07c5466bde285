"""Turns as clients use them: submit, poll, stream, cancel and retry."""

"""Sending callbacks, on threads of their own so that no receiver can hold a turn's slot."""

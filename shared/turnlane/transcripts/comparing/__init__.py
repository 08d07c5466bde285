"""Comparing replayed replies with recorded ones, and reporting the results."""

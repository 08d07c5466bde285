"""Turnlane's own HTTP API."""

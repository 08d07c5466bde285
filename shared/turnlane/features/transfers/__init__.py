"""Exporting sessions with all that they have, and importing those or any other conversations."""

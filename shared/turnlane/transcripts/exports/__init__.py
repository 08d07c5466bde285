"""Formats that are recognised by their own marks, and read by their own rules. One file for each."""

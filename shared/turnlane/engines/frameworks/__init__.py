"""Engines that run an agent of another framework, unchanged."""

"""One attempt at a turn, as the worker and the harness both run it."""

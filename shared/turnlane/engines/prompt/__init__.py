"""From a stored history to what a model is sent."""

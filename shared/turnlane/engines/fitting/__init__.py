"""Fitting a history to what the model accepts: the context window, summaries, and recovery from a refusal."""

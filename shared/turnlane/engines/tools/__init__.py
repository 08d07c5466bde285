"""Running the tools that a model or an agent calls."""

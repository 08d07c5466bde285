"""Reply engines, and the one function that runs a turn through an engine."""

"""What an operator sets: the environment's settings and the agents file."""

"""A rating of a turn, up or down, with a comment. It is stored on the turn, and erased with it."""

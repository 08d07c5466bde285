"""One folder for each thing that a user would name. Outsiders use only what its __init__ lists."""

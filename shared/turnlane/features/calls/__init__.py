"""Tool calls as staff see them, and the resolving of those whose outcome is unknown."""

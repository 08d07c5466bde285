"""The inbox: all that waits for a member of staff. Each feature's description says which items it has."""

"""Sessions as a whole: read, change, fork, erase and verify."""

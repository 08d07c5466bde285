"""Sessions as a whole: read, change, fork, erase, verify, import and export."""

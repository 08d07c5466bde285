"""What a worker does in the background, one duty to a file."""

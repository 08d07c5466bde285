"""What a browser token reaches: views of its own, never those that an API key gets."""

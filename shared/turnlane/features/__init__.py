"""One folder for each feature. Its feature.py says what it adds, and installed.py lists them."""

"""From a file's bytes to its records, one module for each file format."""

"""A customer's own tokens, kept sealed with their session for a limited time."""

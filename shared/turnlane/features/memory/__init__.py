"""Memory: JSON values that a scope's sessions share."""

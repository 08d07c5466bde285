"""What an attempt does that must not be done twice, and what it spends."""

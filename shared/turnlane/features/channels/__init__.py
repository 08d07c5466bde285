"""Messaging apps: what customers write there becomes turns, and replies go back as deliveries."""

"""Conversation files in and out, and comparing replies."""

"""Conversation files in and out, and comparing replies. Nothing here needs a server."""

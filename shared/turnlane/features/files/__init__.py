"""Attachments, stored once and outside the messages, which name them by id."""

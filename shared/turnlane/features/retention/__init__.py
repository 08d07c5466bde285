"""Keeping only what is wanted: `keep_messages_days`, and indexes that forget erased words."""

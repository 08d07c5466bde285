"""How a file's records make up conversations: one to a record, a log of messages, or a tree."""

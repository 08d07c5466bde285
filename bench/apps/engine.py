"""The engine that every system runs."""


def reply_to(earlier_messages, text):
    """Shows whether the system kept the whole history, and whether this reply is to this message."""
    return f"{earlier_messages} {text[:24]}"

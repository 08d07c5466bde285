"""The tables of chats."""

import sqlalchemy as sa

from turnlane.db.columns import Name, metadata, required, session_pk

# The ids that front ends gave to the messages that they sent. An edit has the same id in a later turn.
chat_messages = sa.Table(
    "chat_messages",
    metadata,
    session_pk(primary_key=True),
    required("id", Name, primary_key=True),
    required("turn_seq", sa.Integer, primary_key=True),
    # Its place in the turn's input, 1 being the last: an interrupt adds messages at the front.
    required("from_end", sa.Integer),
)

# A page was left without the end of this turn, so a resume gives it even after it has ended.
missed_replies = sa.Table("missed_replies", metadata, session_pk(primary_key=True), required("turn_id", Name))

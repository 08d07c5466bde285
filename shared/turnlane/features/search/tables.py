"""The search index. All of it is derived from sessions, messages and turns, and no turn writes to it."""

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import ARRAY, TSVECTOR

from turnlane.db.columns import Name, Time, metadata, optional, required, session_pk

# A row for each session that lists can show. The same indexes on `sessions` would slow every turn.
catalog = sa.Table(
    "catalog",
    metadata,
    session_pk(primary_key=True),
    required("tenant", Name),
    optional("agent", Name),
    required("created_at", Time),
    required("updated_at", Time),
    # How far its messages have been indexed, and in which epoch of its history.
    required("epoch", sa.Integer),
    required("last_position", sa.Integer),
    sa.Index("catalog_by_agent", "tenant", "agent", "created_at"),
    sa.Index("catalog_by_creation", "tenant", "created_at", "session_pk"),
    sa.Index("catalog_by_update", "tenant", "updated_at", "session_pk"),
)

id_words = sa.Table(
    "id_words",
    metadata,
    session_pk(primary_key=True),
    required("words", TSVECTOR),
    sa.Index("id_words_found", "words", postgresql_using="gin"),
)

message_words = sa.Table(
    "message_words",
    metadata,
    required("session_pk", sa.BigInteger, primary_key=True),
    required("position", sa.Integer, primary_key=True),
    required("words", TSVECTOR),
    sa.ForeignKeyConstraint(
        ["session_pk", "position"], ["messages.session_pk", "messages.position"], ondelete="CASCADE"
    ),
    sa.Index("message_words_found", "words", postgresql_using="gin"),
)

# The same for what the customer wrote in turns that the history lacks. `position` is the turn's seq.
input_words = sa.Table(
    "input_words",
    metadata,
    session_pk(primary_key=True),
    required("position", sa.Integer, primary_key=True),
    required("words", TSVECTOR),
    # Of the input that they were taken from.
    required("size", sa.BigInteger),
    sa.Index("input_words_found", "words", postgresql_using="gin"),
)

# Sessions to index again.
stale_sessions = sa.Table("stale_sessions", metadata, required("of_session", sa.BigInteger))

index_progress = sa.Table(
    "index_progress",
    metadata,
    required("only_row", sa.Boolean, "true", primary_key=True),
    # Every session up to this one is in the catalog, or is stale.
    required("walked_pk", sa.BigInteger, "0"),
    # The walk may go on to this one, once these transactions have ended.
    required("seen_pk", sa.BigInteger, "0"),
    required("writers", ARRAY(sa.Text), "'{}'"),
    sa.CheckConstraint("only_row", name="one_index_progress"),
)

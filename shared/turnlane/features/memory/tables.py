"""The tables of memory."""

import sqlalchemy as sa

from turnlane.db.columns import JsonText, Name, Time, metadata, required, session_pk

# One row for each key, so sessions that change different keys never wait for each other.
memory = sa.Table(
    "memory",
    metadata,
    required("tenant", Name, primary_key=True),
    required("scope", Name, primary_key=True),
    # The three names together can be too long for an index.
    required("key_hash", sa.Uuid, primary_key=True),
    required("key", Name),
    required("value", JsonText),
    required("updated_at", Time, "clock_timestamp()"),
)

# What a replayed conversation has changed in its copy: [value], or [] for a removal.
replay_memory = sa.Table(
    "replay_memory",
    metadata,
    session_pk(primary_key=True),
    required("key", Name, primary_key=True),
    required("change", JsonText),
)

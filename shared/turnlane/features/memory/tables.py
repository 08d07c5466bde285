"""The tables of memory."""

import sqlalchemy as sa

from turnlane.db.columns import JsonText, Name, Time, identity, metadata, optional, required, session_pk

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
    # When the newest turn that wrote it was submitted, or when the API wrote it. If null, `updated_at` stands for it.
    optional("as_of", Time),
)

# Keys that have been removed, so that an older turn does not bring them back.
memory_removals = sa.Table(
    "memory_removals",
    metadata,
    required("tenant", Name, primary_key=True),
    required("scope", Name, primary_key=True),
    required("key_hash", sa.Uuid, primary_key=True),
    required("as_of", Time),
)

# What a key was before each write, for replays of the turns that ran then.
past_memory = sa.Table(
    "past_memory",
    metadata,
    identity(),
    required("tenant", Name),
    required("scope", Name),
    required("key_hash", sa.Uuid),
    # Null if the key was not there.
    optional("since", Time),
    required("until", Time),
    # Null if it is not kept: it was large, or is old, or the key has been removed.
    optional("value", JsonText),
    sa.Index("past_memory_by_scope", "tenant", "scope", "until"),
)

# What a replayed conversation has changed in its copy: [value], or [] for a removal. A turn writes
# [value, {"removed", "at"}]. `at` is when it first ended, if it is a stored turn.
replay_memory = sa.Table(
    "replay_memory",
    metadata,
    session_pk(primary_key=True),
    required("key", Name, primary_key=True),
    required("change", JsonText),
)

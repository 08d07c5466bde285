"""The tables of files. Their triggers are in the feature's migration."""

import sqlalchemy as sa

from turnlane.db.columns import (
    JsonText,
    Name,
    Time,
    created_at,
    identity,
    metadata,
    optional,
    partial_index,
    required,
    session_pk,
)

files = sa.Table(
    "files",
    metadata,
    identity(),
    required("tenant", Name),
    required("scope", Name),
    required("id", Name),
    required("filename", sa.Text),
    required("media_type", sa.Text),
    required("size", sa.Integer),
    # The content commits with its message. It is null once a worker has moved it to TURNLANE_FILES_URL.
    optional("data", sa.LargeBinary),
    # Its name there, and when the last move began.
    optional("object", sa.Uuid),
    optional("moved_at", Time),
    # An upload that no message has named yet is kept until then.
    optional("keep_until", Time),
    created_at(),
    sa.UniqueConstraint("tenant", "scope", "id", name="one_file_per_content"),
    partial_index("files_in_the_database", "pk", where="data IS NOT NULL"),
    partial_index("files_unused", "keep_until", where="keep_until IS NOT NULL"),
)

# A trigger deletes a file with its last row here.
session_files = sa.Table(
    "session_files",
    metadata,
    session_pk(primary_key=True),
    sa.Column("file_pk", sa.BigInteger, sa.ForeignKey("files.pk", ondelete="CASCADE"), primary_key=True),
    sa.Index("session_files_by_file", "file_pk"),
)

# A trigger notes the objects of deleted files, for a worker to delete.
dropped_objects = sa.Table(
    "dropped_objects", metadata, required("object", sa.Uuid, primary_key=True), required("due_at", Time)
)

# Parts of a turn's input that are not ready. Each has a job with the same key, and holds its turn back.
pending_parts = sa.Table(
    "pending_parts",
    metadata,
    session_pk(primary_key=True),
    required("key", Name, primary_key=True),
    required("kind", Name),
    required("seq", sa.Integer),
    required("about", JsonText),
    required("failures", sa.Integer, "0"),
)

"""The table of tasks. It holds no text: the input and the result are in the child session."""

import sqlalchemy as sa

from turnlane.db.columns import Name, Time, created_at, metadata, optional, required, session_pk

# One that is running has a job with its id, in the parent session.
tasks = sa.Table(
    "tasks",
    metadata,
    session_pk(),
    required("id", Name, primary_key=True),
    # Null once the child has been erased.
    optional("child_pk", sa.BigInteger, sa.ForeignKey("sessions.pk", ondelete="SET NULL"), unique=True),
    # The customer's own session, at the top of the tree.
    required("origin_pk", sa.BigInteger),
    required("depth", sa.SmallInteger),
    required("turn_id", Name),
    required("agent", Name),
    required("status", sa.Text, "'running'"),
    optional("result_turn_id", Name),
    created_at(),
    optional("finished_at", Time),
    sa.Index("tasks_by_session", "session_pk", "created_at"),
)

"""The table of schedules."""

import sqlalchemy as sa

from turnlane.db.columns import JsonText, Name, Time, created_at, metadata, optional, required, session_pk

# Each has a job with the same key, which fires it, unless it has come due in a paused session.
schedules = sa.Table(
    "schedules",
    metadata,
    session_pk(primary_key=True),
    required("key", Name, primary_key=True),
    required("event", sa.Text),
    required("at", Time),
    optional("cron", sa.Text),
    optional("timezone", sa.Text),
    # The schedule is dropped if the user writes after the turn with this seq. See `is_overtaken`.
    optional("unless_user_writes_after", sa.Integer),
    optional("callback_url", sa.Text),
    required("metadata", JsonText),
    optional("turn_id", Name),
    # A tool call made it, so it stays if its turn is replaced.
    required("of_call", sa.Boolean),
    created_at(),
)

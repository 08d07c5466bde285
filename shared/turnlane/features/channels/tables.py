"""The tables of channels. A reply that is to be sent is a row of `deliveries`."""

import sqlalchemy as sa

from turnlane.db.columns import JsonText, Name, Time, created_at, metadata, optional, required

# The messages that have become turns. They outlive their sessions, or a late copy would bring an erased one back.
channel_events = sa.Table(
    "channel_events",
    metadata,
    required("hash", sa.Uuid, primary_key=True),
    created_at(),
    sa.Index("channel_events_by_age", "created_at"),
)

# A row is written before its part is sent, and is removed if the platform surely did not take the part.
channel_parts = sa.Table(
    "channel_parts",
    metadata,
    sa.Column("delivery_id", Name, sa.ForeignKey("deliveries.id", ondelete="CASCADE"), primary_key=True),
    required("number", sa.Integer, primary_key=True),
    # The pk and the fence of the job that began to send it.
    required("begun_by", sa.Text),
    # "sending", then "sent", "unknown" or, if the platform says so later, "failed".
    required("status", sa.Text, "'sending'"),
    optional("error", JsonText),
)

# When a channel, or one of its conversations, may next be sent to.
channel_paces = sa.Table(
    "channel_paces", metadata, required("hash", sa.Uuid, primary_key=True), required("next_at", Time)
)

channel_states = sa.Table(
    "channel_states",
    metadata,
    required("tenant", Name, primary_key=True),
    required("name", Name, primary_key=True),
    optional("received_at", Time),
    optional("sent_at", Time),
    # Each is null once that direction has worked again.
    optional("receive_problem", sa.Text),
    optional("send_problem", sa.Text),
    # The lease of the one process that polls.
    optional("poller", Name),
    optional("poll_until", Time),
)

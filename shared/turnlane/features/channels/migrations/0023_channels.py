"""Channels: the messages seen, the parts sent, the pace of sends, and each channel's health."""

from alembic import op

revision = "0023"
down_revision = "0022"

_CHANGES = """
SET LOCAL search_path = turnlane;
CREATE TABLE channel_events (
    hash uuid PRIMARY KEY,
    created_at timestamptz NOT NULL DEFAULT clock_timestamp()
);
CREATE INDEX channel_events_by_age ON channel_events (created_at);

CREATE TABLE channel_parts (
    delivery_id text COLLATE "C" NOT NULL REFERENCES deliveries (id) ON DELETE CASCADE,
    number integer NOT NULL,
    begun_by text NOT NULL,
    status text NOT NULL DEFAULT 'sending',
    error json,
    PRIMARY KEY (delivery_id, number)
);

CREATE TABLE channel_paces (hash uuid PRIMARY KEY, next_at timestamptz NOT NULL);

CREATE TABLE channel_states (
    tenant text COLLATE "C" NOT NULL,
    name text COLLATE "C" NOT NULL,
    received_at timestamptz,
    sent_at timestamptz,
    receive_problem text,
    send_problem text,
    poller text COLLATE "C",
    poll_until timestamptz,
    PRIMARY KEY (tenant, name)
);
"""


def upgrade() -> None:
    op.get_bind().exec_driver_sql(_CHANGES)

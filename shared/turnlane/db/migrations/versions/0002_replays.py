"""Replays, their conversations and their turns."""

from typing import Any

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import JSON

revision = "0002"
down_revision = "0001"

_NAME = sa.Text(collation="C")
_TIME = sa.DateTime(timezone=True)


def _required(name: str, type_: Any, default: str | None = None) -> sa.Column[Any]:
    return sa.Column(name, type_, nullable=False, server_default=default and sa.text(default))


def _partial_index(name: str, table: str, columns: list[str], where: str) -> None:
    op.create_index(name, table, columns, schema="turnlane", postgresql_where=sa.text(where))


def upgrade() -> None:
    op.create_table(
        "replays",
        sa.Column("pk", sa.BigInteger, sa.Identity(always=True), primary_key=True),
        _required("id", _NAME),
        _required("session_pk", sa.BigInteger),
        _required("tenant", _NAME),
        _required("scope", _NAME),
        sa.Column("idempotency_key", _NAME),
        sa.Column("fingerprint", sa.Text),
        sa.Column("name", sa.Text),
        _required("agent", _NAME),
        _required("mode", sa.Text),
        _required("tools", sa.Text),
        _required("concurrency", sa.Integer),
        sa.Column("max_tokens", sa.BigInteger),
        sa.Column("prices", JSON),
        sa.Column("callback_url", sa.Text),
        _required("metadata", JSON, "'{}'"),
        _required("status", sa.Text, "'draft'"),
        sa.Column("stop_reason", sa.Text),
        _required("conversations", sa.Integer, "0"),
        _required("turns", sa.Integer, "0"),
        _required("completed", sa.Integer, "0"),
        _required("failed", sa.Integer, "0"),
        _required("total_tokens", sa.BigInteger, "0"),
        _required("created_at", _TIME, "clock_timestamp()"),
        sa.Column("started_at", _TIME),
        sa.Column("finished_at", _TIME),
        sa.ForeignKeyConstraint(["session_pk"], ["turnlane.sessions.pk"], ondelete="CASCADE"),
        sa.UniqueConstraint("id"),
        sa.UniqueConstraint("session_pk"),
        sa.UniqueConstraint("tenant", "scope", "idempotency_key", name="one_replay_per_key"),
        schema="turnlane",
    )
    op.create_index("replays_by_owner", "replays", ["tenant", "scope", "pk"], schema="turnlane")
    _partial_index("replays_active", "replays", ["pk"], "status IN ('running', 'cancelling')")

    op.create_table(
        "replay_conversations",
        _required("replay_pk", sa.BigInteger),
        _required("position", sa.Integer),
        _required("id", _NAME),
        sa.Column("source_pk", sa.BigInteger),
        _required("client_tools", JSON),
        _required("share_results", sa.Boolean),
        _required("status", sa.Text),
        sa.Column("session_pk", sa.BigInteger),
        sa.Column(
            "waiting_in",
            sa.BigInteger,
            sa.Computed("CASE WHEN status = 'waiting' THEN replay_pk END", persisted=True),
        ),
        sa.Column(
            "running_in",
            sa.BigInteger,
            sa.Computed("CASE WHEN status = 'running' THEN replay_pk END", persisted=True),
        ),
        sa.Column("turns_before", sa.Integer),
        sa.Column("memory", JSON),
        sa.PrimaryKeyConstraint("replay_pk", "position"),
        sa.ForeignKeyConstraint(["replay_pk"], ["turnlane.replays.pk"], ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["source_pk"], ["turnlane.sessions.pk"], ondelete="CASCADE"),
        schema="turnlane",
    )
    for status in ("waiting", "running"):
        name = f"replay_conversations_{status}"
        _partial_index(name, "replay_conversations", [f"{status}_in", "position"], f"{status}_in IS NOT NULL")
    _partial_index(
        "replay_conversations_copied", "replay_conversations", ["source_pk"], "source_pk IS NOT NULL"
    )

    op.create_table(
        "replay_turns",
        _required("replay_pk", sa.BigInteger),
        _required("position", sa.Integer),
        _required("turn", sa.Integer),
        _required("preamble", JSON),
        _required("input", JSON),
        _required("recorded", JSON),
        _required("recorded_tools", JSON),
        sa.Column("status", sa.Text),
        sa.Column("output", JSON),
        sa.Column("state", JSON),
        sa.Column("error", JSON),
        sa.Column("usage", JSON),
        sa.Column("latency_ms", sa.Double),
        sa.PrimaryKeyConstraint("replay_pk", "position", "turn"),
        sa.ForeignKeyConstraint(
            ["replay_pk", "position"],
            ["turnlane.replay_conversations.replay_pk", "turnlane.replay_conversations.position"],
            ondelete="CASCADE",
        ),
        schema="turnlane",
    )

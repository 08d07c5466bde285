"""The tables of the queue. `json` columns keep a value as it was sent; `jsonb` ones can be searched."""

from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import ARRAY, JSON, JSONB

metadata = sa.MetaData(schema="turnlane")

NOW = sa.func.clock_timestamp()
UNFINISHED = ("queued", "running")

Name = sa.Text(collation="C")
Time = sa.DateTime(timezone=True)
JsonText = JSON(none_as_null=True)


def required(name: str, type_: Any, default: str | None = None, **options: Any) -> sa.Column[Any]:
    server_default = None if default is None else sa.text(default)
    return sa.Column(name, type_, nullable=False, server_default=server_default, **options)


def optional(name: str, type_: Any, *constraints: Any) -> sa.Column[Any]:
    return sa.Column(name, type_, *constraints)


def identity() -> sa.Column[Any]:
    return sa.Column("pk", sa.BigInteger, sa.Identity(always=True), primary_key=True)


def created_at() -> sa.Column[Any]:
    return required("created_at", Time, "clock_timestamp()")


def session_pk(**options: Any) -> sa.Column[Any]:
    owner = sa.ForeignKey("sessions.pk", ondelete="CASCADE")
    return sa.Column("session_pk", sa.BigInteger, owner, nullable=False, **options)


def partial_index(name: str, *columns: str, where: str, **options: Any) -> sa.Index:
    return sa.Index(name, *columns, postgresql_where=sa.text(where), **options)


installation = sa.Table(
    "installation",
    metadata,
    required("only_row", sa.Boolean, "true", primary_key=True),
    required("shards", sa.Integer, "64"),
    # Whether the messages stored before signing was turned on have been signed.
    required("signing", sa.Boolean, "false"),
    sa.CheckConstraint("only_row", name="one_installation"),
)

tenants = sa.Table(
    "tenants",
    metadata,
    required("name", Name, primary_key=True),
    optional("max_running", sa.Integer),
    required("webhook_secret", sa.Text),
    optional("old_webhook_secret", sa.Text),
    optional("old_webhook_secret_until", Time),
    created_at(),
)

api_keys = sa.Table(
    "api_keys",
    metadata,
    required("id", Name, primary_key=True),
    sa.Column("tenant", Name, sa.ForeignKey("tenants.name"), nullable=False),
    required("hash", Name, unique=True),
    required("last_four", sa.Text),
    optional("name", sa.Text),
    required("operator", sa.Boolean, "false"),
    created_at(),
    optional("revoked_at", Time),
)

sessions = sa.Table(
    "sessions",
    metadata,
    identity(),
    required("tenant", Name),
    required("scope", Name),
    required("id", Name),
    required("hash", sa.Integer),
    optional("agent", Name),
    optional("instructions", sa.Text),
    required("state", JsonText, "'{}'"),
    # False until some turn holds a copy of `state`, which a fork at that turn starts from.
    required("state_on_turn", sa.Boolean, "true"),
    required("metadata", JSONB, "'{}'"),
    optional("memory", JsonText),
    required("paused", sa.Boolean, "false"),
    required("hidden", sa.Boolean, "false"),
    optional("forked_from", JsonText),
    # A copy, such as a replay's, that must be erased with its source.
    optional("source_pk", sa.BigInteger, sa.ForeignKey("sessions.pk", ondelete="CASCADE")),
    optional("expire_after_seconds", sa.Double),
    required("own_expiry", sa.Boolean, "false"),
    optional("expires_at", Time),
    # History.
    required("last_position", sa.Integer, "0"),
    required("epoch", sa.Integer, "0"),
    optional("seal", sa.Text),
    # Queue. `head_seq` is the first unfinished turn, or `last_seq` + 1.
    required("last_seq", sa.Integer, "0"),
    required("head_seq", sa.Integer, "1"),
    required("priority", sa.SmallInteger, "0"),
    optional("ready_at", Time),
    optional("ready_agent", Name),
    # Lease. While `worker` is set, `ready_at` is when the lease expires.
    required("fence", sa.BigInteger, "0"),
    optional("worker", Name),
    created_at(),
    required("updated_at", Time, "clock_timestamp()"),
    sa.UniqueConstraint("tenant", "scope", "id", name="one_session_per_key"),
    sa.CheckConstraint(
        "(ready_at IS NOT NULL) = (head_seq <= last_seq)", name="unfinished_turns_are_scheduled"
    ),
    sa.CheckConstraint("worker IS NULL OR ready_at IS NOT NULL", name="leases_expire"),
    partial_index("sessions_ready", "priority", "tenant", "ready_at", where="ready_at IS NOT NULL"),
    partial_index("sessions_leased", "worker", "tenant", where="worker IS NOT NULL"),
    partial_index("sessions_expiring", "expires_at", where="expires_at IS NOT NULL"),
    partial_index("sessions_copied", "source_pk", where="source_pk IS NOT NULL"),
    partial_index("sessions_by_creation", "tenant", "scope", "created_at", "pk", where="NOT hidden"),
    partial_index("sessions_by_update", "tenant", "scope", "updated_at", "pk", where="NOT hidden"),
    partial_index("sessions_by_agent", "tenant", "scope", "agent", "created_at", where="NOT hidden"),
    partial_index("sessions_by_metadata", "metadata", where="metadata <> '{}'", postgresql_using="gin"),
)

turns = sa.Table(
    "turns",
    metadata,
    session_pk(primary_key=True),
    required("seq", sa.Integer, primary_key=True),
    required("id", Name, unique=True),
    required("root_id", Name),
    # "reply" calls the agent. "append" only stores its input.
    required("kind", sa.Text, "'reply'"),
    optional("agent", Name),
    optional("fallback_agent", Name),
    required("handoff", sa.Boolean, "false"),
    required("on_busy", sa.Text, "'enqueue'"),
    required("status", sa.Text, "'queued'"),
    required("input", JsonText),
    optional("output", JsonText),
    optional("output_text", sa.Text),
    optional("incomplete", sa.Text),
    optional("state", JsonText),
    optional("merged_into", Name),
    optional("skipped", sa.Text),
    optional("error", JsonText),
    optional("last_error", JsonText),
    optional("usage", JsonText),
    required("metadata", JsonText, "'{}'"),
    # See core.turn_options.
    optional("options", JsonText),
    optional("progress", JsonText),
    optional("callback_url", sa.Text),
    required("attempts", sa.Integer, "0"),
    required("failures", sa.Integer, "0"),
    required("crashes", sa.Integer, "0"),
    optional("not_before", Time),
    optional("waiting_for", sa.Text),
    optional("worker", Name),
    created_at(),
    optional("started_at", Time),
    optional("finished_at", Time),
    sa.CheckConstraint(
        "(finished_at IS NULL) = (status IN ('queued', 'running'))", name="final_turns_have_finished"
    ),
    partial_index(
        "one_running_turn_per_session",
        "session_pk",
        where="status = 'running' AND merged_into IS NULL",
        unique=True,
    ),
    partial_index("turns_failed", "id", where="status = 'failed'"),
)

messages = sa.Table(
    "messages",
    metadata,
    session_pk(primary_key=True),
    required("position", sa.Integer, primary_key=True),
    required("id", Name),
    required("turn_id", Name),
    # 0 in a fork's copies, whose turns stay with the source.
    required("turn_seq", sa.Integer),
    required("message", JSONB),
    optional("signature", sa.Text),
    created_at(),
    sa.Index("messages_by_id", "session_pk", "id"),
)

idempotency_keys = sa.Table(
    "idempotency_keys",
    metadata,
    session_pk(primary_key=True),
    required("key", Name, primary_key=True),
    required("fingerprint", sa.Text),
    # The id of the turn or the fork that the first request made.
    required("result", Name),
)

workers = sa.Table(
    "workers",
    metadata,
    required("id", Name, primary_key=True),
    required("host", sa.Text),
    required("pid", sa.Integer),
    required("agents", ARRAY(sa.Text)),
    required("slots", sa.Integer),
    required("draining", sa.Boolean, "false"),
    required("alive_until", Time),
    required("started_at", Time, "clock_timestamp()"),
)

rate_limits = sa.Table(
    "rate_limits",
    metadata,
    required("agent", Name, primary_key=True),
    required("next_request_at", Time),
    # When the last of the turns that were sent back to wait is due.
    required("waiting_until", Time),
)

# Finishing turns append here and a periodic roll-up empties it, so no counter is a hot row.
turn_log = sa.Table(
    "turn_log",
    metadata,
    required("finished_at", Time),
    required("agent", Name),
    required("status", sa.Text),
    required("attempts", sa.Integer),
    required("wait_seconds", sa.Double),
    required("seconds", sa.Double),
    required("input_tokens", sa.BigInteger),
    required("output_tokens", sa.BigInteger),
)

turn_totals = sa.Table(
    "turn_totals",
    metadata,
    required("agent", Name, primary_key=True),
    required("status", sa.Text, primary_key=True),
    # The upper bound of the histogram bucket that these turns' durations fall in.
    required("up_to_seconds", sa.Double, primary_key=True),
    required("turns", sa.BigInteger),
    required("attempts", sa.BigInteger),
    required("wait_seconds", sa.Double),
    required("seconds", sa.Double),
    required("input_tokens", sa.BigInteger),
    required("output_tokens", sa.BigInteger),
)

samples = sa.Table(
    "samples",
    metadata,
    required("at", Time, primary_key=True),
    required("turns", sa.Integer, "0"),
    required("failed", sa.Integer, "0"),
    required("wait_seconds", sa.Double, "0"),
    required("seconds", sa.Double, "0"),
    required("max_seconds", sa.Double, "0"),
    required("backlog", sa.BigInteger, "0"),
)

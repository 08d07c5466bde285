"""Sessions, turns, messages, deliveries, keys, workers and statistics."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects import postgresql

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "installation",
        sa.Column("only_row", sa.Boolean(), server_default=sa.text("true"), nullable=False),
        sa.Column("shards", sa.Integer(), server_default=sa.text("64"), nullable=False),
        sa.Column("signing", sa.Boolean(), server_default=sa.text("false"), nullable=False),
        sa.CheckConstraint("only_row", name="one_installation"),
        sa.PrimaryKeyConstraint("only_row"),
        schema="turnlane",
    )
    op.create_table(
        "rate_limits",
        sa.Column("agent", sa.Text(collation="C"), nullable=False),
        sa.Column("next_request_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("waiting_until", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("agent"),
        schema="turnlane",
    )
    op.create_table(
        "samples",
        sa.Column("at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("turns", sa.Integer(), server_default=sa.text("0"), nullable=False),
        sa.Column("failed", sa.Integer(), server_default=sa.text("0"), nullable=False),
        sa.Column("wait_seconds", sa.Double(), server_default=sa.text("0"), nullable=False),
        sa.Column("seconds", sa.Double(), server_default=sa.text("0"), nullable=False),
        sa.Column("max_seconds", sa.Double(), server_default=sa.text("0"), nullable=False),
        sa.Column("backlog", sa.BigInteger(), server_default=sa.text("0"), nullable=False),
        sa.PrimaryKeyConstraint("at"),
        schema="turnlane",
    )
    op.create_table(
        "sessions",
        sa.Column("pk", sa.BigInteger(), sa.Identity(always=True), nullable=False),
        sa.Column("tenant", sa.Text(collation="C"), nullable=False),
        sa.Column("scope", sa.Text(collation="C"), nullable=False),
        sa.Column("id", sa.Text(collation="C"), nullable=False),
        sa.Column("hash", sa.Integer(), nullable=False),
        sa.Column("agent", sa.Text(collation="C"), nullable=True),
        sa.Column("instructions", sa.Text(), nullable=True),
        sa.Column(
            "state", postgresql.JSON(none_as_null=True), server_default=sa.text("'{}'"), nullable=False
        ),
        sa.Column("state_on_turn", sa.Boolean(), server_default=sa.text("true"), nullable=False),
        sa.Column("metadata", postgresql.JSONB(), server_default=sa.text("'{}'"), nullable=False),
        sa.Column("memory", postgresql.JSON(none_as_null=True), nullable=True),
        sa.Column("paused", sa.Boolean(), server_default=sa.text("false"), nullable=False),
        sa.Column("hidden", sa.Boolean(), server_default=sa.text("false"), nullable=False),
        sa.Column("forked_from", postgresql.JSON(none_as_null=True), nullable=True),
        sa.Column("source_pk", sa.BigInteger(), nullable=True),
        sa.Column("expire_after_seconds", sa.Double(), nullable=True),
        sa.Column("own_expiry", sa.Boolean(), server_default=sa.text("false"), nullable=False),
        sa.Column("expires_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("last_position", sa.Integer(), server_default=sa.text("0"), nullable=False),
        sa.Column("epoch", sa.Integer(), server_default=sa.text("0"), nullable=False),
        sa.Column("seal", sa.Text(), nullable=True),
        sa.Column("last_seq", sa.Integer(), server_default=sa.text("0"), nullable=False),
        sa.Column("head_seq", sa.Integer(), server_default=sa.text("1"), nullable=False),
        sa.Column("priority", sa.SmallInteger(), server_default=sa.text("0"), nullable=False),
        sa.Column("ready_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("ready_agent", sa.Text(collation="C"), nullable=True),
        sa.Column("fence", sa.BigInteger(), server_default=sa.text("0"), nullable=False),
        sa.Column("worker", sa.Text(collation="C"), nullable=True),
        sa.Column(
            "created_at",
            sa.DateTime(timezone=True),
            server_default=sa.text("clock_timestamp()"),
            nullable=False,
        ),
        sa.Column(
            "updated_at",
            sa.DateTime(timezone=True),
            server_default=sa.text("clock_timestamp()"),
            nullable=False,
        ),
        sa.CheckConstraint(
            "(ready_at IS NOT NULL) = (head_seq <= last_seq)", name="unfinished_turns_are_scheduled"
        ),
        sa.CheckConstraint("worker IS NULL OR ready_at IS NOT NULL", name="leases_expire"),
        sa.ForeignKeyConstraint(["source_pk"], ["turnlane.sessions.pk"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("pk"),
        sa.UniqueConstraint("tenant", "scope", "id", name="one_session_per_key"),
        schema="turnlane",
    )
    op.create_index(
        "sessions_by_agent",
        "sessions",
        ["tenant", "scope", "agent", "created_at"],
        unique=False,
        schema="turnlane",
        postgresql_where=sa.text("NOT hidden"),
    )
    op.create_index(
        "sessions_by_creation",
        "sessions",
        ["tenant", "scope", "created_at", "pk"],
        unique=False,
        schema="turnlane",
        postgresql_where=sa.text("NOT hidden"),
    )
    op.create_index(
        "sessions_by_metadata",
        "sessions",
        ["metadata"],
        unique=False,
        schema="turnlane",
        postgresql_where=sa.text("metadata <> '{}'"),
        postgresql_using="gin",
    )
    op.create_index(
        "sessions_by_update",
        "sessions",
        ["tenant", "scope", "updated_at", "pk"],
        unique=False,
        schema="turnlane",
        postgresql_where=sa.text("NOT hidden"),
    )
    op.create_index(
        "sessions_copied",
        "sessions",
        ["source_pk"],
        unique=False,
        schema="turnlane",
        postgresql_where=sa.text("source_pk IS NOT NULL"),
    )
    op.create_index(
        "sessions_expiring",
        "sessions",
        ["expires_at"],
        unique=False,
        schema="turnlane",
        postgresql_where=sa.text("expires_at IS NOT NULL"),
    )
    op.create_index(
        "sessions_leased",
        "sessions",
        ["worker", "tenant"],
        unique=False,
        schema="turnlane",
        postgresql_where=sa.text("worker IS NOT NULL"),
    )
    op.create_index(
        "sessions_ready",
        "sessions",
        ["priority", "tenant", "ready_at"],
        unique=False,
        schema="turnlane",
        postgresql_where=sa.text("ready_at IS NOT NULL"),
    )
    op.create_table(
        "tenants",
        sa.Column("name", sa.Text(collation="C"), nullable=False),
        sa.Column("max_running", sa.Integer(), nullable=True),
        sa.Column("webhook_secret", sa.Text(), nullable=False),
        sa.Column("old_webhook_secret", sa.Text(), nullable=True),
        sa.Column("old_webhook_secret_until", sa.DateTime(timezone=True), nullable=True),
        sa.Column(
            "created_at",
            sa.DateTime(timezone=True),
            server_default=sa.text("clock_timestamp()"),
            nullable=False,
        ),
        sa.PrimaryKeyConstraint("name"),
        schema="turnlane",
    )
    op.create_table(
        "turn_log",
        sa.Column("finished_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("agent", sa.Text(collation="C"), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("wait_seconds", sa.Double(), nullable=False),
        sa.Column("seconds", sa.Double(), nullable=False),
        sa.Column("input_tokens", sa.BigInteger(), nullable=False),
        sa.Column("output_tokens", sa.BigInteger(), nullable=False),
        schema="turnlane",
    )
    op.create_table(
        "turn_totals",
        sa.Column("agent", sa.Text(collation="C"), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("up_to_seconds", sa.Double(), nullable=False),
        sa.Column("turns", sa.BigInteger(), nullable=False),
        sa.Column("attempts", sa.BigInteger(), nullable=False),
        sa.Column("wait_seconds", sa.Double(), nullable=False),
        sa.Column("seconds", sa.Double(), nullable=False),
        sa.Column("input_tokens", sa.BigInteger(), nullable=False),
        sa.Column("output_tokens", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("agent", "status", "up_to_seconds"),
        schema="turnlane",
    )
    op.create_table(
        "workers",
        sa.Column("id", sa.Text(collation="C"), nullable=False),
        sa.Column("host", sa.Text(), nullable=False),
        sa.Column("pid", sa.Integer(), nullable=False),
        sa.Column("agents", postgresql.ARRAY(sa.Text()), nullable=False),
        sa.Column("slots", sa.Integer(), nullable=False),
        sa.Column("draining", sa.Boolean(), server_default=sa.text("false"), nullable=False),
        sa.Column("alive_until", sa.DateTime(timezone=True), nullable=False),
        sa.Column(
            "started_at",
            sa.DateTime(timezone=True),
            server_default=sa.text("clock_timestamp()"),
            nullable=False,
        ),
        sa.PrimaryKeyConstraint("id"),
        schema="turnlane",
    )
    op.create_table(
        "api_keys",
        sa.Column("id", sa.Text(collation="C"), nullable=False),
        sa.Column("tenant", sa.Text(collation="C"), nullable=False),
        sa.Column("hash", sa.Text(collation="C"), nullable=False),
        sa.Column("last_four", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=True),
        sa.Column("operator", sa.Boolean(), server_default=sa.text("false"), nullable=False),
        sa.Column(
            "created_at",
            sa.DateTime(timezone=True),
            server_default=sa.text("clock_timestamp()"),
            nullable=False,
        ),
        sa.Column("revoked_at", sa.DateTime(timezone=True), nullable=True),
        sa.ForeignKeyConstraint(["tenant"], ["turnlane.tenants.name"]),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("hash"),
        schema="turnlane",
    )
    op.create_table(
        "deliveries",
        sa.Column("pk", sa.BigInteger(), sa.Identity(always=True), nullable=False),
        sa.Column("id", sa.Text(collation="C"), nullable=False),
        sa.Column("session_pk", sa.BigInteger(), nullable=False),
        sa.Column("tenant", sa.Text(collation="C"), nullable=False),
        sa.Column("scope", sa.Text(collation="C"), nullable=False),
        sa.Column("turn_id", sa.Text(collation="C"), nullable=False),
        sa.Column("turn_seq", sa.Integer(), nullable=False),
        sa.Column("type", sa.Text(), nullable=False),
        sa.Column("url", sa.Text(), nullable=False),
        sa.Column("body", sa.Text(), nullable=False),
        sa.Column("status", sa.Text(), server_default=sa.text("'pending'"), nullable=False),
        sa.Column("due_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column(
            "created_at",
            sa.DateTime(timezone=True),
            server_default=sa.text("clock_timestamp()"),
            nullable=False,
        ),
        sa.Column("finished_at", sa.DateTime(timezone=True), nullable=True),
        sa.ForeignKeyConstraint(["session_pk"], ["turnlane.sessions.pk"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("pk"),
        sa.UniqueConstraint("id"),
        schema="turnlane",
    )
    op.create_index(
        "deliveries_by_session", "deliveries", ["session_pk", "turn_seq"], unique=False, schema="turnlane"
    )
    op.create_index(
        "deliveries_due",
        "deliveries",
        ["due_at"],
        unique=False,
        schema="turnlane",
        postgresql_where=sa.text("due_at IS NOT NULL"),
    )
    op.create_index(
        "deliveries_pending",
        "deliveries",
        ["session_pk", "turn_seq"],
        unique=False,
        schema="turnlane",
        postgresql_where=sa.text("status = 'pending'"),
    )
    op.create_table(
        "idempotency_keys",
        sa.Column("session_pk", sa.BigInteger(), nullable=False),
        sa.Column("key", sa.Text(collation="C"), nullable=False),
        sa.Column("fingerprint", sa.Text(), nullable=False),
        sa.Column("result", sa.Text(collation="C"), nullable=False),
        sa.ForeignKeyConstraint(["session_pk"], ["turnlane.sessions.pk"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("session_pk", "key"),
        schema="turnlane",
    )
    op.create_table(
        "messages",
        sa.Column("session_pk", sa.BigInteger(), nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("id", sa.Text(collation="C"), nullable=False),
        sa.Column("turn_id", sa.Text(collation="C"), nullable=False),
        sa.Column("turn_seq", sa.Integer(), nullable=False),
        sa.Column("message", postgresql.JSONB(), nullable=False),
        sa.Column("signature", sa.Text(), nullable=True),
        sa.Column(
            "created_at",
            sa.DateTime(timezone=True),
            server_default=sa.text("clock_timestamp()"),
            nullable=False,
        ),
        sa.ForeignKeyConstraint(["session_pk"], ["turnlane.sessions.pk"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("session_pk", "position"),
        schema="turnlane",
    )
    op.create_index("messages_by_id", "messages", ["session_pk", "id"], unique=False, schema="turnlane")
    op.create_table(
        "turns",
        sa.Column("session_pk", sa.BigInteger(), nullable=False),
        sa.Column("seq", sa.Integer(), nullable=False),
        sa.Column("id", sa.Text(collation="C"), nullable=False),
        sa.Column("root_id", sa.Text(collation="C"), nullable=False),
        sa.Column("kind", sa.Text(), server_default=sa.text("'reply'"), nullable=False),
        sa.Column("agent", sa.Text(collation="C"), nullable=True),
        sa.Column("fallback_agent", sa.Text(collation="C"), nullable=True),
        sa.Column("handoff", sa.Boolean(), server_default=sa.text("false"), nullable=False),
        sa.Column("on_busy", sa.Text(), server_default=sa.text("'enqueue'"), nullable=False),
        sa.Column("status", sa.Text(), server_default=sa.text("'queued'"), nullable=False),
        sa.Column("input", postgresql.JSON(none_as_null=True), nullable=False),
        sa.Column("output", postgresql.JSON(none_as_null=True), nullable=True),
        sa.Column("output_text", sa.Text(), nullable=True),
        sa.Column("incomplete", sa.Text(), nullable=True),
        sa.Column("state", postgresql.JSON(none_as_null=True), nullable=True),
        sa.Column("merged_into", sa.Text(collation="C"), nullable=True),
        sa.Column("skipped", sa.Text(), nullable=True),
        sa.Column("error", postgresql.JSON(none_as_null=True), nullable=True),
        sa.Column("last_error", postgresql.JSON(none_as_null=True), nullable=True),
        sa.Column("usage", postgresql.JSON(none_as_null=True), nullable=True),
        sa.Column(
            "metadata", postgresql.JSON(none_as_null=True), server_default=sa.text("'{}'"), nullable=False
        ),
        sa.Column("options", postgresql.JSON(none_as_null=True), nullable=True),
        sa.Column("progress", postgresql.JSON(none_as_null=True), nullable=True),
        sa.Column("callback_url", sa.Text(), nullable=True),
        sa.Column("attempts", sa.Integer(), server_default=sa.text("0"), nullable=False),
        sa.Column("failures", sa.Integer(), server_default=sa.text("0"), nullable=False),
        sa.Column("crashes", sa.Integer(), server_default=sa.text("0"), nullable=False),
        sa.Column("not_before", sa.DateTime(timezone=True), nullable=True),
        sa.Column("waiting_for", sa.Text(), nullable=True),
        sa.Column("worker", sa.Text(collation="C"), nullable=True),
        sa.Column(
            "created_at",
            sa.DateTime(timezone=True),
            server_default=sa.text("clock_timestamp()"),
            nullable=False,
        ),
        sa.Column("started_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("finished_at", sa.DateTime(timezone=True), nullable=True),
        sa.CheckConstraint(
            "(finished_at IS NULL) = (status IN ('queued', 'running'))", name="final_turns_have_finished"
        ),
        sa.ForeignKeyConstraint(["session_pk"], ["turnlane.sessions.pk"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("session_pk", "seq"),
        sa.UniqueConstraint("id"),
        schema="turnlane",
    )
    op.create_index(
        "one_running_turn_per_session",
        "turns",
        ["session_pk"],
        unique=True,
        schema="turnlane",
        postgresql_where=sa.text("status = 'running' AND merged_into IS NULL"),
    )
    op.create_index(
        "turns_failed",
        "turns",
        ["id"],
        unique=False,
        schema="turnlane",
        postgresql_where=sa.text("status = 'failed'"),
    )
    op.execute("INSERT INTO turnlane.installation DEFAULT VALUES")

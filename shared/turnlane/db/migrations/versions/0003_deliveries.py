"""Leases and attempts of deliveries, and browser tokens."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects import postgresql

revision = "0003"
down_revision = "0002"

_RECEIVER = "hashtextextended(tenant || ' ' || lower(substring(url FROM '//(?:[^/?#]*@)?([^/?#]*)')), 0)"


def upgrade() -> None:
    _extend_deliveries()
    _create_browser_tokens()


def _extend_deliveries() -> None:
    for column in (
        sa.Column("lane", sa.BigInteger(), sa.Computed("hashtextextended(url, 0)", persisted=True)),
        sa.Column("receiver", sa.BigInteger(), sa.Computed(_RECEIVER, persisted=True)),
        sa.Column("fence", sa.Integer(), server_default=sa.text("0"), nullable=False),
        sa.Column("sending", sa.Boolean(), server_default=sa.text("false"), nullable=False),
        sa.Column("failures", sa.Integer(), server_default=sa.text("0"), nullable=False),
        sa.Column("attempts", postgresql.JSONB(), server_default=sa.text("'[]'"), nullable=False),
        sa.Column("resent_at", sa.DateTime(timezone=True)),
    ):
        op.add_column("deliveries", column, schema="turnlane")
    op.drop_index("deliveries_pending", schema="turnlane")
    op.drop_index("deliveries_due", schema="turnlane")
    for name, columns, where in (
        ("deliveries_pending", ["session_pk", "lane", "turn_seq"], "status = 'pending'"),
        ("one_due_delivery_per_lane", ["session_pk", "lane"], "due_at IS NOT NULL"),
        ("deliveries_due", ["receiver", "due_at"], "due_at IS NOT NULL"),
        ("deliveries_finished", ["finished_at"], "finished_at IS NOT NULL"),
        ("deliveries_undelivered", ["tenant", "scope", "status", "pk"], "status <> 'delivered'"),
        ("deliveries_by_owner", ["tenant", "scope", "pk"], None),
        ("deliveries_by_turn", ["turn_id"], None),
    ):
        op.create_index(
            name,
            "deliveries",
            columns,
            unique=name.startswith("one_"),
            schema="turnlane",
            postgresql_where=sa.text(where) if where else None,
        )


def _create_browser_tokens() -> None:
    name = sa.Text(collation="C")
    op.create_table(
        "browser_tokens",
        sa.Column("hash", name, primary_key=True),
        sa.Column("key_hash", name, nullable=False),
        sa.Column("tenant", name, nullable=False),
        sa.Column("scope", name, nullable=False),
        sa.Column("session_id", name, nullable=False),
        sa.Column("agent", name),
        sa.Column("on_busy", sa.Text()),
        sa.Column("expires_at", sa.DateTime(timezone=True), nullable=False),
        schema="turnlane",
    )
    op.create_index(
        "browser_tokens_by_session", "browser_tokens", ["tenant", "scope", "session_id"], schema="turnlane"
    )
    op.create_index("browser_tokens_expiring", "browser_tokens", ["expires_at"], schema="turnlane")

"""Idempotency keys of requests that name no session."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    name = sa.Text(collation="C")
    session = sa.ForeignKey("turnlane.sessions.pk", ondelete="CASCADE")
    op.create_table(
        "scope_keys",
        sa.Column("hash", name, primary_key=True),
        sa.Column("session_pk", sa.BigInteger(), session, nullable=False),
        sa.Column("fingerprint", sa.Text(), nullable=False),
        sa.Column("result", name, nullable=False),
        schema="turnlane",
    )
    op.create_index("scope_keys_by_session", "scope_keys", ["session_pk"], schema="turnlane")

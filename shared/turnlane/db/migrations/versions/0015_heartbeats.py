"""When a worker was last heard from, so that a killed one need not be waited for."""

from alembic import op

revision = "0015"
down_revision = "0014"


def upgrade() -> None:
    op.execute("ALTER TABLE turnlane.workers ADD heard_at timestamptz")

"""A turn carries its trace from the request to the workers."""

from alembic import op

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    op.execute("ALTER TABLE turnlane.turns ADD trace json")

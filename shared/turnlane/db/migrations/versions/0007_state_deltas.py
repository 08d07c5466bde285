"""A turn can hold what it changed in a large state, in place of all of it."""

from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.execute("ALTER TABLE turnlane.turns ADD state_delta json")

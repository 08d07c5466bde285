"""A turn says what was left out of its prompt."""

from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    op.execute("ALTER TABLE turnlane.turns ADD prompt_changes json")

from alembic import op

from turnlane.db.revision import MIGRATIONS

revision = "9000"
# A real feature names the revision before it. This one follows whichever is the product's last.
down_revision = sorted(path.name[:4] for path in MIGRATIONS)[-2]


def upgrade():
    op.execute("""
        CREATE TABLE turnlane.notes (
            id text PRIMARY KEY, session_pk bigint NOT NULL REFERENCES turnlane.sessions ON DELETE CASCADE,
            text text NOT NULL
        );
        CREATE TABLE turnlane.note_counts (tenant text NOT NULL, scope text NOT NULL);
    """)

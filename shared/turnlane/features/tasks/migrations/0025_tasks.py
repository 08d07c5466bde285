"""Delegated tasks."""

from alembic import op

revision = "0025"
down_revision = "0024"

_CHANGES = """
SET LOCAL search_path = turnlane;

CREATE TABLE tasks (
    session_pk bigint NOT NULL REFERENCES sessions (pk) ON DELETE CASCADE,
    id text COLLATE "C" PRIMARY KEY,
    child_pk bigint UNIQUE REFERENCES sessions (pk) ON DELETE SET NULL,
    origin_pk bigint NOT NULL,
    depth smallint NOT NULL,
    turn_id text COLLATE "C" NOT NULL,
    agent text COLLATE "C" NOT NULL,
    status text NOT NULL DEFAULT 'running',
    result_turn_id text COLLATE "C",
    created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    finished_at timestamptz
);
CREATE INDEX tasks_by_session ON tasks (session_pk, created_at);
"""


def upgrade() -> None:
    op.get_bind().exec_driver_sql(_CHANGES)

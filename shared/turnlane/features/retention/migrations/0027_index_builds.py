"""When each GIN index was last built."""

from alembic import op

revision = "0027"
down_revision = "0026"

_CHANGES = """
CREATE TABLE turnlane.index_builds (
    name text COLLATE "C" PRIMARY KEY,
    file bigint NOT NULL,
    seen_at timestamptz NOT NULL,
    bytes bigint NOT NULL,
    tries integer NOT NULL DEFAULT 0,
    tried_at timestamptz
);
"""


def upgrade() -> None:
    op.get_bind().exec_driver_sql(_CHANGES)

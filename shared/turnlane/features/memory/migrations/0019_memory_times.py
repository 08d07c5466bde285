"""How new each value in memory is, and when a key was removed."""

from alembic import op

revision = "0019"
down_revision = "0018"

_CHANGES = """
SET LOCAL search_path = turnlane;
ALTER TABLE memory ADD as_of timestamptz;

CREATE TABLE memory_removals (
    tenant text COLLATE "C" NOT NULL,
    scope text COLLATE "C" NOT NULL,
    key_hash uuid NOT NULL,
    as_of timestamptz NOT NULL,
    PRIMARY KEY (tenant, scope, key_hash)
);
"""


def upgrade() -> None:
    op.get_bind().exec_driver_sql(_CHANGES)

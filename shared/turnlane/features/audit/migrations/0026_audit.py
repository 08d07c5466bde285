"""The audit trail."""

from alembic import op

revision = "0026"
down_revision = "0025"

_CHANGES = """
SET LOCAL search_path = turnlane;

CREATE TABLE audit (
    id text COLLATE "C" PRIMARY KEY,
    at timestamptz NOT NULL DEFAULT clock_timestamp(),
    tenant text COLLATE "C" NOT NULL,
    action text COLLATE "C" NOT NULL,
    key_id text COLLATE "C" NOT NULL,
    key_name text,
    scope text COLLATE "C",
    session_id text COLLATE "C",
    target json NOT NULL
);
CREATE INDEX audit_by_tenant ON audit (tenant, at, id);
CREATE INDEX audit_by_time ON audit (at);
CREATE INDEX audit_by_session ON audit (tenant, session_id) WHERE session_id IS NOT NULL;
"""


def upgrade() -> None:
    op.get_bind().exec_driver_sql(_CHANGES)

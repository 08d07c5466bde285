"""What a budget counts besides the cost of ended turns: estimates, and the calls of unfinished turns."""

from alembic import op

revision = "0018"
down_revision = "0017"

_STATEMENTS = """
SET LOCAL search_path = turnlane;

ALTER TABLE usage_log ADD estimated_cost numeric NOT NULL DEFAULT 0;
ALTER TABLE usage_totals ADD estimated_cost numeric NOT NULL DEFAULT 0;
DROP INDEX usage_log_spent;
CREATE INDEX usage_log_spent ON usage_log (tenant) WHERE model_calls > 0;

CREATE TABLE unfinished_usage (
    session_pk bigint NOT NULL REFERENCES sessions ON DELETE CASCADE,
    turn_id text COLLATE "C" NOT NULL,
    month timestamptz NOT NULL,
    tenant text COLLATE "C" NOT NULL,
    cost numeric NOT NULL,
    estimated_cost numeric NOT NULL,
    PRIMARY KEY (session_pk, turn_id, month)
);
CREATE INDEX unfinished_usage_by_tenant ON unfinished_usage (tenant, month);
"""


def upgrade() -> None:
    op.execute(_STATEMENTS)

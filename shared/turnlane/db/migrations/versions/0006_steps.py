"""Steps, a turn's cost and parsed reply, tokens by the agent that spent them, and tools for browsers."""

from alembic import op

revision = "0006"
down_revision = "0005"

_CHANGES = """
SET LOCAL search_path = turnlane;
CREATE TABLE steps (
    session_pk bigint NOT NULL REFERENCES sessions ON DELETE CASCADE,
    root_id text COLLATE "C" NOT NULL,
    id text COLLATE "C" NOT NULL,
    key text COLLATE "C",
    turn_id text COLLATE "C" NOT NULL,
    attempt integer NOT NULL,
    agent text COLLATE "C" NOT NULL,
    worker text COLLATE "C" NOT NULL,
    kind text NOT NULL,
    name text NOT NULL,
    status text NOT NULL,
    started_at timestamptz NOT NULL,
    finished_at timestamptz,
    usage json,
    cost double precision,
    error json,
    result json,
    changes json,
    ended_late boolean,
    PRIMARY KEY (session_pk, root_id, id)
);
CREATE TABLE token_log (
    agent text COLLATE "C" NOT NULL,
    status text NOT NULL,
    input_tokens bigint NOT NULL,
    output_tokens bigint NOT NULL
);
ALTER TABLE turns ADD cost double precision, ADD output_json json;
ALTER TABLE browser_tokens ADD show_tools boolean NOT NULL DEFAULT false;
"""


def upgrade() -> None:
    op.get_bind().exec_driver_sql(_CHANGES)

"""Approvals, schedules and memory, and what started a turn."""

from alembic import op

revision = "0009"
down_revision = "0008"

_CHANGES = """
SET LOCAL search_path = turnlane;
ALTER TABLE turns ADD trigger text NOT NULL DEFAULT 'message', ADD approvals json;
ALTER TABLE steps ADD effects json;

CREATE TABLE approvals (
    id text COLLATE "C" PRIMARY KEY,
    session_pk bigint NOT NULL REFERENCES sessions ON DELETE CASCADE,
    tenant text COLLATE "C" NOT NULL,
    scope text COLLATE "C" NOT NULL,
    turn_id text COLLATE "C" NOT NULL,
    agent text COLLATE "C" NOT NULL,
    tool text NOT NULL,
    arguments json NOT NULL,
    fingerprint text COLLATE "C" NOT NULL,
    tool_call_id text NOT NULL,
    place json,
    decider text NOT NULL,
    status text NOT NULL DEFAULT 'pending',
    reason text,
    decided_by text,
    decided_with text,
    decided_at timestamptz,
    decision_turn_id text COLLATE "C",
    expires_at timestamptz NOT NULL,
    due_at timestamptz,
    created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    CONSTRAINT pending_approvals_expire CHECK ((status = 'pending') = (due_at IS NOT NULL))
);
CREATE UNIQUE INDEX one_pending_approval_per_call ON approvals (session_pk, fingerprint) WHERE due_at IS NOT NULL;
CREATE INDEX approvals_due ON approvals (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX approvals_by_session ON approvals (session_pk, id);
CREATE INDEX approvals_by_owner ON approvals (tenant, scope, id);
CREATE INDEX approvals_by_status ON approvals (tenant, status, id);

CREATE TABLE schedules (
    session_pk bigint NOT NULL REFERENCES sessions ON DELETE CASCADE,
    key text COLLATE "C" NOT NULL,
    event text NOT NULL,
    at timestamptz NOT NULL,
    due_at timestamptz NOT NULL,
    cron text,
    timezone text,
    unless_user_writes_after integer,
    callback_url text,
    metadata json NOT NULL,
    turn_id text COLLATE "C",
    created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    PRIMARY KEY (session_pk, key)
);
CREATE INDEX schedules_due ON schedules (due_at);

CREATE TABLE memory (
    tenant text COLLATE "C" NOT NULL,
    scope text COLLATE "C" NOT NULL,
    key_hash uuid NOT NULL,
    key text COLLATE "C" NOT NULL,
    value json NOT NULL,
    updated_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    PRIMARY KEY (tenant, scope, key_hash)
);
CREATE TABLE replay_memory (
    session_pk bigint NOT NULL REFERENCES sessions ON DELETE CASCADE,
    key text COLLATE "C" NOT NULL,
    change json NOT NULL,
    PRIMARY KEY (session_pk, key)
);

-- Release 0.1.0 decides with this how far back an interrupt reaches. It now gives what queue/submit.sql's gives.
CREATE OR REPLACE FUNCTION last_barrier(p_session_pk bigint, p_head_seq integer, p_seq integer) RETURNS integer
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
BEGIN
    RETURN (
        SELECT coalesce(max(CASE WHEN stands_alone THEN seq ELSE seq - 1 END), 0)
        FROM turnlane.turns, LATERAL (
            SELECT kind = 'append' OR skipped IS NOT NULL OR trigger <> 'message' AS stands_alone
        ) each
        WHERE session_pk = p_session_pk AND seq BETWEEN p_head_seq AND p_seq
            AND (handoff OR (finished_at IS NULL AND stands_alone))
    );
END $$;
"""


def upgrade() -> None:
    op.get_bind().exec_driver_sql(_CHANGES)

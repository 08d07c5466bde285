"""Agents' versions, usage and budgets, feedback, rollouts, and what a replay keeps of those."""

from alembic import op

revision = "0011"
down_revision = "0010"

_USAGE = """
    tenant text COLLATE "C" NOT NULL,
    scope text COLLATE "C" NOT NULL,
    at timestamptz NOT NULL,
    agent text COLLATE "C" NOT NULL,
    version text COLLATE "C",
    model text COLLATE "C",
    status text NOT NULL,
    replay boolean NOT NULL,
    turns bigint NOT NULL DEFAULT 0,
    model_calls bigint NOT NULL DEFAULT 0,
    unpriced_calls bigint NOT NULL DEFAULT 0,
    input_tokens bigint NOT NULL DEFAULT 0,
    output_tokens bigint NOT NULL DEFAULT 0,
    cached_tokens bigint NOT NULL DEFAULT 0,
    reasoning_tokens bigint NOT NULL DEFAULT 0,
    cost numeric NOT NULL DEFAULT 0
"""
_ARM = """
    rollout_pk bigint NOT NULL,
    at timestamptz NOT NULL,
    is_candidate boolean NOT NULL,
    turns bigint NOT NULL DEFAULT 0,
    failed bigint NOT NULL DEFAULT 0,
    seconds numeric NOT NULL DEFAULT 0,
    seconds_squared numeric NOT NULL DEFAULT 0,
    priced bigint NOT NULL DEFAULT 0,
    cost numeric NOT NULL DEFAULT 0,
    cost_squared numeric NOT NULL DEFAULT 0,
    up bigint NOT NULL DEFAULT 0,
    down bigint NOT NULL DEFAULT 0
"""
_CHANGES = f"""
SET LOCAL search_path = turnlane;
DROP TABLE token_log;
CREATE TABLE usage_log ({_USAGE});
CREATE INDEX usage_log_spent ON usage_log (tenant) WHERE cost > 0;
CREATE TABLE usage_totals (key uuid PRIMARY KEY, grain text NOT NULL, {_USAGE});
CREATE INDEX usage_by_time ON usage_totals (grain, tenant, scope, at);

CREATE TABLE rollouts (
    pk bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    tenant text COLLATE "C" NOT NULL,
    agent text COLLATE "C" NOT NULL,
    candidate text COLLATE "C" NOT NULL,
    percent double precision NOT NULL,
    max_failure_rate double precision,
    gate text COLLATE "C",
    min_score double precision,
    gate_version text COLLATE "C",
    stop_reason text,
    stop_message text,
    created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    updated_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    stopped_at timestamptz,
    CONSTRAINT one_rollout_per_agent UNIQUE (tenant, agent)
);
CREATE TABLE arm_log ({_ARM});
CREATE TABLE arm_totals (
    {_ARM}, PRIMARY KEY (rollout_pk, at, is_candidate), FOREIGN KEY (rollout_pk) REFERENCES rollouts ON DELETE CASCADE
);

ALTER TABLE turns ADD rollout_pk bigint, ADD candidate text COLLATE "C", ADD served_by text COLLATE "C",
    ADD agent_version text COLLATE "C", ADD feedback json;
ALTER TABLE workers ADD versions text[];
ALTER TABLE tenants ADD budget double precision;
ALTER TABLE replays ADD judge text COLLATE "C", ADD judged_pk bigint, ADD sample_of integer, ADD sessions json,
    ADD agent_versions text[] NOT NULL DEFAULT '{{}}', ADD CONSTRAINT one_judging_per_replay UNIQUE (judged_pk);
ALTER TABLE replay_conversations ADD instructions text;
ALTER TABLE replay_turns ADD served_by text COLLATE "C", ADD agent_version text COLLATE "C",
    ADD cost double precision, ADD verdict json;
"""


def upgrade() -> None:
    op.get_bind().exec_driver_sql(_CHANGES)

"""What a replayed turn was given, who judged it, and scenarios."""

from alembic import op

revision = "0021"
down_revision = "0020"

_CHANGES = """
SET LOCAL search_path = turnlane;

ALTER TABLE replays ADD kind text NOT NULL DEFAULT 'conversations';
ALTER TABLE replays ADD skip_unanswered boolean NOT NULL DEFAULT false;
ALTER TABLE replay_conversations ADD given json, ADD scenario json, ADD question json, ADD answers json;
ALTER TABLE replay_conversations ADD remembered json, ADD doubts json, ADD parked_pk bigint, ADD parked_after integer;
CREATE INDEX replay_conversations_planning ON replay_conversations (replay_pk, position) WHERE status = 'planning';
ALTER TABLE replay_turns ADD given json, ADD test json, ADD calls json, ADD acts json;
ALTER TABLE replay_turns ADD judged_by text COLLATE "C";
ALTER TABLE turns ADD doubts json;

CREATE TABLE past_settings (
    session_pk bigint NOT NULL REFERENCES sessions (pk) ON DELETE CASCADE,
    seq integer NOT NULL,
    attempts integer NOT NULL,
    instructions text,
    metadata jsonb NOT NULL,
    PRIMARY KEY (session_pk, seq, attempts)
);
CREATE TABLE past_memory (
    pk bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    tenant text COLLATE "C" NOT NULL,
    scope text COLLATE "C" NOT NULL,
    key_hash uuid NOT NULL,
    since timestamptz,
    until timestamptz NOT NULL,
    value json
);
CREATE INDEX past_memory_by_scope ON past_memory (tenant, scope, until);

-- A fallback's reply is not the agent's.
WITH fallen_back AS (
    UPDATE replay_turns t SET status = 'failed', error = json_build_object(
        'code', 'fell_back', 'message', format('The agent failed, and its fallback "%s" answered.', t.served_by)
    ) FROM replays r
    WHERE r.pk = t.replay_pk AND r.agent_versions::text LIKE '% %' AND t.served_by <> r.agent AND t.status = 'completed'
    RETURNING r.pk
)
UPDATE replays r SET completed = completed - moved, failed = failed + moved
FROM (SELECT pk, count(*) AS moved FROM fallen_back GROUP BY pk) counted WHERE r.pk = counted.pk;
"""


def upgrade() -> None:
    op.execute(_CHANGES)

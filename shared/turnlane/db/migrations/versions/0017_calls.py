"""A tool call's own life in its step's row, a turn's progress as rows, and the agents that a session has had."""

from alembic import op

revision = "0017"
down_revision = "0016"

_CHANGES = """
SET LOCAL search_path = turnlane;
ALTER TABLE steps RENAME replaced_seq TO hidden_seq;
ALTER INDEX steps_replaced RENAME TO steps_hidden;
ALTER TABLE steps RENAME effects TO pending_effects;
ALTER TABLE steps ADD effects json, ADD arguments text, ADD idempotency_key text, ADD unknown_at timestamptz,
    ADD resolution json, ADD held_for text, ADD nested boolean, ADD late_fence bigint,
    ADD approval_id text COLLATE "C";
ALTER TABLE sessions RENAME has_replaced TO has_hidden_calls;
ALTER TABLE sessions ADD late_fence bigint, ADD past_agents text[];

-- A call that was cut off, and never ran again, is unknown. Its turn has its arguments, if only one call can be meant.
UPDATE steps SET unknown_at = clock_timestamp(), idempotency_key = key,
    hidden_seq = coalesce(hidden_seq, CASE WHEN t.finished_at IS NOT NULL THEN t.seq END),
    arguments = (
        SELECT min(call -> 'function' ->> 'arguments')
        FROM json_array_elements(coalesce(t.progress, t.output)) message, json_array_elements(
            CASE WHEN json_typeof(message -> 'tool_calls') = 'array' THEN message -> 'tool_calls' END
        ) call
        WHERE call -> 'function' ->> 'name' = steps.name AND NOT EXISTS (
            SELECT FROM json_array_elements(coalesce(t.progress, t.output)) answer
            WHERE answer ->> 'tool_call_id' = call ->> 'id'
        ) HAVING count(DISTINCT call -> 'function' ->> 'arguments') = 1
    )
FROM turns t
WHERE t.id = steps.turn_id AND steps.kind = 'tool' AND steps.status IN ('running', 'interrupted') AND NOT EXISTS (
    SELECT FROM steps again
    WHERE (again.session_pk, again.root_id, again.key) = (steps.session_pk, steps.root_id, steps.key)
        AND again.started_at > steps.started_at
);
UPDATE sessions SET has_hidden_calls = true
WHERE NOT has_hidden_calls AND pk IN (SELECT session_pk FROM steps WHERE hidden_seq IS NOT NULL);

CREATE TABLE progress (
    session_pk bigint NOT NULL REFERENCES sessions ON DELETE CASCADE,
    seq integer NOT NULL,
    number bigint GENERATED ALWAYS AS IDENTITY,
    kept integer NOT NULL,
    messages json NOT NULL,
    PRIMARY KEY (session_pk, seq, number)
);
INSERT INTO progress (session_pk, seq, kept, messages)
SELECT session_pk, seq, 0, progress FROM turns WHERE progress IS NOT NULL AND finished_at IS NULL;
ALTER TABLE turns DROP progress;

-- Held calls were known only by the sentence that the model was given. One finds its approval by its effects.
UPDATE steps SET hidden_seq = NULL,
    held_for = CASE WHEN result::text LIKE '%%approval by staff%%' THEN 'staff' ELSE 'user' END,
    effects = CASE WHEN pending_effects IS NULL THEN (
        SELECT json_object_agg('approval:' || a.fingerprint, '[]'::json)
        FROM turns t, json_array_elements(t.approvals) asked, approvals a
        WHERE t.id = steps.turn_id AND a.id = asked ->> 0 AND a.tool = steps.name AND a.status = 'pending'
    ) END
WHERE kind = 'tool' AND starts_with(result::text, '"This call has not run. It is waiting for ');
UPDATE steps SET held_for = 'decided', result = to_json(
    'This call no longer waits for approval. Tell the user the outcome that the conversation shows.'::text
) WHERE held_for IS NOT NULL AND coalesce(effects, pending_effects) IS NULL;
UPDATE steps SET approval_id = a.id FROM approvals a
WHERE a.status = 'approved' AND (steps.session_pk, steps.root_id) = (a.session_pk, a.decision_turn_id)
    AND steps.kind = 'tool' AND steps.name = a.tool AND held_for IS NULL;

CREATE INDEX steps_unsettled ON steps (id)
WHERE unknown_at IS NOT NULL AND status IN ('running', 'interrupted') AND resolution IS NULL;
CREATE INDEX steps_calls ON steps (id) WHERE kind = 'tool';
CREATE INDEX steps_by_approval ON steps (approval_id) WHERE approval_id IS NOT NULL;

UPDATE sessions s SET past_agents = (
    SELECT array_agg(agent ORDER BY seq DESC) FROM (
        SELECT agent, max(seq) AS seq FROM turns WHERE session_pk = s.pk AND agent <> s.agent GROUP BY agent
    ) past
) WHERE pk IN (SELECT session_pk FROM turns WHERE handoff);

ALTER TABLE schedules ADD of_call boolean NOT NULL DEFAULT true;
ALTER TABLE schedules ALTER of_call DROP DEFAULT;
"""


def upgrade() -> None:
    op.get_bind().exec_driver_sql(_CHANGES)

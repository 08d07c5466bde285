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

-- Held calls were known only by the sentence that the model was given.
UPDATE steps SET held_for = CASE
    WHEN NOT EXISTS (
        SELECT FROM approvals a WHERE a.session_pk = steps.session_pk AND a.tool = steps.name AND a.status = 'pending'
    ) THEN 'decided'
    WHEN result::text LIKE '%%approval by staff%%' THEN 'staff' ELSE 'user' END, hidden_seq = NULL
WHERE kind = 'tool' AND session_pk IN (SELECT session_pk FROM approvals)
    AND starts_with(result::text, '"This call has not run. It is waiting for ');
UPDATE steps SET approval_id = a.id FROM approvals a
WHERE a.status = 'approved' AND (steps.session_pk, steps.root_id) = (a.session_pk, a.decision_turn_id)
    AND steps.kind = 'tool' AND steps.name = a.tool AND held_for IS NULL;
-- A call that the stop for this upgrade has cut off is unknown.
UPDATE steps SET unknown_at = clock_timestamp(), idempotency_key = key FROM turns t
WHERE t.id = steps.turn_id AND t.finished_at IS NULL AND steps.kind = 'tool' AND steps.status = 'running';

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

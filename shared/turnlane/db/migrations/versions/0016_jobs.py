"""One table of jobs, the periodic tasks' reports, and the end of all that let two releases run together."""

from alembic import op

revision = "0016"
down_revision = "0015"

_JOBS = """
CREATE TABLE jobs (
    pk bigint GENERATED ALWAYS AS IDENTITY,
    session_pk bigint NOT NULL,
    kind text COLLATE "C" NOT NULL,
    key text COLLATE "C" NOT NULL,
    tenant text COLLATE "C" NOT NULL,
    target bigint NOT NULL,
    due_at timestamptz NOT NULL,
    fence integer NOT NULL DEFAULT 0,
    leased boolean NOT NULL DEFAULT false
);
INSERT INTO jobs (session_pk, kind, key, tenant, target, due_at, leased)
SELECT session_pk, 'schedule', key, tenant, 0, due_at, false FROM schedules JOIN sessions ON pk = session_pk
UNION ALL SELECT session_pk, 'approval', id, tenant, 0, due_at, false FROM approvals WHERE due_at IS NOT NULL
UNION ALL SELECT session_pk, 'callback', id, tenant, receiver, due_at, sending FROM deliveries
WHERE due_at IS NOT NULL;
-- These are built afterwards, which is several times faster.
ALTER TABLE jobs ADD PRIMARY KEY (pk), ADD CONSTRAINT one_job_per_key UNIQUE (session_pk, kind, key),
    ADD FOREIGN KEY (session_pk) REFERENCES sessions ON DELETE CASCADE;
CREATE INDEX jobs_due ON jobs (kind, target, due_at);

ALTER TABLE schedules DROP due_at;
ALTER TABLE approvals DROP due_at;
CREATE UNIQUE INDEX one_pending_approval_per_call ON approvals (session_pk, fingerprint) WHERE status = 'pending';
ALTER TABLE deliveries DROP due_at, DROP fence, DROP sending;

CREATE TABLE periodic_tasks (
    name text COLLATE "C" PRIMARY KEY, succeeded_at timestamptz, failed_at timestamptz, error text
);
"""

_QUEUE = """
ALTER TABLE sessions RENAME memory TO window_state;
ALTER TABLE turns RENAME callback_url TO reply_to;
ALTER TABLE turns RENAME rollout_pk TO routed_by;
ALTER TABLE turns RENAME candidate TO routed_to;
ALTER TABLE turns ADD owed boolean NOT NULL DEFAULT false;
UPDATE turns SET owed = true WHERE trigger = 'approval';

ALTER TABLE steps ADD replaced_seq integer;
UPDATE steps step SET replaced_seq = latest.seq FROM (
    SELECT DISTINCT ON (s.pk, step.id) s.pk, step.root_id, step.id, t.seq, t.replaced_by
    FROM sessions s JOIN steps step ON step.session_pk = s.pk
    JOIN turns t ON t.session_pk = s.pk AND t.root_id = step.root_id
    WHERE s.has_replaced AND step.kind = 'tool' ORDER BY s.pk, step.id, t.seq DESC
) latest
WHERE latest.replaced_by IS NOT NULL
    AND (step.session_pk, step.root_id, step.id) = (latest.pk, latest.root_id, latest.id);
CREATE INDEX steps_replaced ON steps (session_pk) WHERE replaced_seq IS NOT NULL;
UPDATE sessions SET has_replaced = false
WHERE has_replaced AND NOT EXISTS (SELECT FROM steps WHERE session_pk = pk AND replaced_seq IS NOT NULL);
"""

_ONE_RELEASE = """
DO $$
DECLARE
    old regprocedure;
BEGIN
    FOR old IN
        SELECT oid FROM pg_proc WHERE pronamespace = 'turnlane'::regnamespace AND prorettype <> 'trigger'::regtype
    LOOP
        EXECUTE 'DROP ROUTINE ' || old;
    END LOOP;
END $$;
DROP TABLE function_sets;
ALTER TABLE turns DROP level;
ALTER TABLE workers DROP level;
UPDATE sessions SET ready_agent = nullif(split_part(ready_agent, chr(1), 1), '')
WHERE ready_at IS NOT NULL AND strpos(ready_agent, chr(1)) > 0;

ALTER TABLE api_keys DROP CONSTRAINT limited_keys_are_marked;
UPDATE api_keys SET hash = substr(hash, length('limited:') + 1) WHERE role <> 'full';

-- Turns that named no session in the log are found by walking through all sessions again.
UPDATE index_progress SET walked_pk = 0 WHERE rechecked_pk IS NOT NULL
    OR EXISTS (SELECT FROM stale_sessions WHERE of_session IS NULL)
    OR EXISTS (SELECT FROM turn_log WHERE of_session IS NULL);
ALTER TABLE index_progress DROP rechecked_pk;
DELETE FROM stale_sessions WHERE of_session IS NULL;
UPDATE turn_log SET of_session = 0 WHERE of_session IS NULL;
ALTER TABLE stale_sessions ALTER of_session SET NOT NULL;

INSERT INTO turn_totals AS old (
    agent, status, up_to_seconds, turns, attempts, wait_seconds, seconds, input_tokens, output_tokens
)
SELECT agent, status, 'infinity', 0, 0, 0, 0, sum(input_tokens), sum(output_tokens) FROM turn_log
WHERE input_tokens + output_tokens > 0 GROUP BY agent, status
ON CONFLICT (agent, status, up_to_seconds) DO UPDATE
SET input_tokens = old.input_tokens + excluded.input_tokens, output_tokens = old.output_tokens + excluded.output_tokens;
ALTER TABLE turn_log DROP input_tokens, DROP output_tokens, ALTER of_session SET NOT NULL;
"""


def upgrade() -> None:
    op.get_bind().exec_driver_sql("SET LOCAL search_path = turnlane;" + _JOBS + _QUEUE + _ONE_RELEASE)

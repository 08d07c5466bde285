"""Pages of the inbox, with 1,000,000 sessions, 10,000 open items of all kinds, and 20,000 that were dealt with."""

import time

from bench.load import expect, median_ms
from bench.results import Target
from bench.systems import turnlane
from tests.support.waiting import wait_until

TARGETS = [Target("slowest page, ms", "at most", 100)]

# Of every 100 sessions, one waits for a person and two have a failed turn that a person answered.
FILL = """
SET session_replication_role = replica;
INSERT INTO sessions (tenant, scope, id, hash, agent, last_seq, head_seq, paused, handed_over_by)
SELECT '{tenant}', 'user-' || n, md5(n::text), 0, 'instant', 2, 3, mod(n, 700) IN (0, 100),
    CASE WHEN mod(n, 700) = 0 THEN 'turn_' || md5(n::text) END
FROM generate_series(1, {sessions}) n;

CREATE TEMPORARY VIEW made AS
SELECT *, 'turn_' || id AS turn_id, now() - ({sessions} - pk) * interval '1 s' AS at,
    CASE WHEN mod(pk, 100) IN (1, 2) THEN 'answered' WHEN mod(pk, 100) = 0 THEN (ARRAY[
        'handover', 'paused_message', 'approval', 'unknown_call', 'call_not_made', 'failed_turn', 'failed_delivery'
    ])[mod(pk / 100, 7) + 1] END AS waits
FROM sessions;

INSERT INTO turns (
    session_pk, seq, id, root_id, agent, status, input, output_text, skipped, error, handover, created_at, finished_at
)
SELECT pk, 1, turn_id, turn_id, agent,
    CASE WHEN waits IN ('failed_turn', 'answered') THEN 'failed' ELSE 'completed' END,
    '[{{"role": "user", "content": "Where is my order? It should have come last week."}}]', 'It has shipped.',
    CASE WHEN waits = 'paused_message' THEN 'paused' END, '{{"message": "The model is down."}}',
    CASE WHEN waits = 'handover' THEN 'Asked for a person.' END, at, at
FROM made;
INSERT INTO turns (session_pk, seq, id, root_id, kind, status, input, options, finished_at)
SELECT pk, 2, turn_id || 'b', turn_id || 'b', 'append', 'completed', '[]', '{{"as_reply": true}}', at
FROM made WHERE waits = 'answered';

INSERT INTO approvals (
    id, session_pk, tenant, scope, turn_id, agent, tool, arguments, fingerprint, tool_call_id, decider, status,
    decision_turn_id, decided_at, expires_at, created_at
)
SELECT 'apr_' || id, pk, tenant, scope, turn_id, agent, 'refund', '{{"order": 7}}', id, 'call_1', 'staff',
    CASE waits WHEN 'approval' THEN 'pending' ELSE 'approved' END, turn_id, at, '2999-01-01', at
FROM made WHERE waits IN ('approval', 'call_not_made');

INSERT INTO steps (session_pk, root_id, id, turn_id, attempt, agent, worker, kind, name, status, started_at, unknown_at)
SELECT pk, turn_id, 'step_' || id, turn_id, 1, agent, 'gone', 'tool', 'refund', 'running', at, at
FROM made WHERE waits = 'unknown_call';

INSERT INTO deliveries (id, session_pk, tenant, scope, turn_id, turn_seq, type, url, body, status, created_at)
SELECT 'dlv_' || id, pk, tenant, scope, turn_id, 1, 'turn.completed', 'http://127.0.0.1:9/', '{{}}', 'failed', at
FROM made WHERE waits = 'failed_delivery';

INSERT INTO inbox_changes (session_pk) SELECT pk FROM made WHERE waits IS NOT NULL;
-- Indexing a million sessions for search is another workload's.
UPDATE index_progress SET walked_pk = {sessions}, seen_pk = {sessions};
"""


def measure(quick):
    sessions = 21_000 if quick else 1_000_000
    with turnlane.start(workers=0) as system:
        stack = system.stack
        stack.sql(FILL.format(tenant=turnlane.TENANT, sessions=sessions))
        stack.sql("VACUUM ANALYZE")
        stack.start_worker()
        began = time.monotonic()
        wait_until(lambda: not system.count("inbox_changes"), timeout=900, interval=0.5)
        noting = time.monotonic() - began
        expect(system.count("inbox_items"), sessions // 100)
        stack.sql("VACUUM ANALYZE inbox_items, inbox_changes")

        with stack.client(system.key, Turnlane_Scope="user-700") as http:
            wide = {"all_scopes": True}
            cursor = http.get("/v1/inbox", params=wide | {"limit": sessions // 1000}).json()["next_cursor"]
            pages = {
                "the first page": wide,
                "a later page": wide | {"after": cursor},
                "the newest first": wide | {"order": "desc"},
                "one kind": wide | {"kind": "failed_delivery"},
                "nobody's": wide | {"unassigned": True},
                "one scope": {},
            }
            times = {name: median_ms(http, "inbox", params) for name, params in pages.items()}
    return {
        "slowest page, ms": max(times.values()),
        "noting all items, s": noting,
        "notes": [", ".join(f"{name}: {ms:.0f} ms" for name, ms in times.items())],
    }

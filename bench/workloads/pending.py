"""The throughput workload beside 1,000,000 pending schedules and 100,000 pending approvals, against none."""

import time

from bench.results import Target
from bench.systems import turnlane
from bench.workloads.stored import rates_in_turns
from bench.workloads.throughput import CLIENTS
from tests.support.waiting import wait_until

TARGETS = [Target("full / empty", "at least", 0.9), Target("latest schedule, s", "under", 1)]

FILL = """
-- Spares a million checks of foreign keys that are right by construction.
SET session_replication_role = replica;
INSERT INTO sessions (tenant, scope, id, hash, agent)
SELECT '{tenant}', '', md5(n::text), hashtext(n::text) & 2147483647, 'instant' FROM generate_series(1, {sessions}) n;

INSERT INTO schedules (session_pk, key, event, at, unless_user_writes_after, metadata, of_call)
SELECT pk, n, 'The customer has been silent for a day.', at, 0, '{{}}', false
FROM sessions, generate_series(1, 10) n, LATERAL (SELECT now() + (3600 + pk * 10 + n) * interval '1 s' AS at) times;

INSERT INTO approvals (
    id, session_pk, tenant, scope, turn_id, agent, tool, arguments, fingerprint, tool_call_id, decider,
    expires_at
)
SELECT 'apr_' || id, pk, tenant, scope, 'turn_' || id, agent, 'refund', '{{"order": 7}}', id, 'call_1', 'staff', at
FROM sessions, LATERAL (SELECT now() + (3600 + pk) * interval '1 s' AS at) times;

INSERT INTO jobs (session_pk, kind, key, tenant, target, due_at)
SELECT session_pk, 'schedule', key, '{tenant}', 0, at FROM schedules
UNION ALL SELECT session_pk, 'approval', id, tenant, 0, expires_at FROM approvals;
"""
# Twenty of them fall due, 50 ms apart.
MAKE_DUE = """
UPDATE jobs SET due_at = now() + (10 + session_pk) * interval '50 ms' WHERE session_pk <= 20 AND key = '1'
RETURNING session_pk, due_at
"""


async def measure(quick):
    sessions, clients, rounds, seconds = (1000, 4, 1, 0.5) if quick else (100_000, CLIENTS, 4, 2)
    with turnlane.start() as empty, turnlane.start(workers=0) as full:
        began = time.monotonic()
        full.stack.sql(FILL.format(tenant=turnlane.TENANT, sessions=sessions))
        full.stack.sql("VACUUM ANALYZE")
        full.stack.sql("CHECKPOINT")
        filling = time.monotonic() - began
        full.stack.start_worker()
        on_empty, on_full = await rates_in_turns(empty, full, clients, rounds, seconds)
        return {
            "full / empty": on_full / on_empty,
            "turns/s, full": on_full,
            "turns/s, empty": on_empty,
            "latest schedule, s": _lateness(full.stack),
            "filling, s": filling,
        }


def _lateness(stack):
    due = dict(stack.sql(MAKE_DUE))
    started = "SELECT session_pk, started_at FROM turns WHERE session_pk <= 20 AND started_at IS NOT NULL"
    wait_until(lambda: len(stack.sql(started)) == len(due), 60, 0.5)
    return max((at - due[pk]).total_seconds() for pk, at in stack.sql(started))

"""`turnlane migrate` from release 0.2.0, with 1,000,000 turns, 1,000,000 schedules and 100,000 approvals."""

import time

from bench.load import expect
from bench.results import Target
from bench.systems import turnlane
from bench.workloads import stored
from tests.support.api import Api
from tests.support.commands import TURNLANE
from tests.upgrade.releases import Release

TARGETS = [Target("migrate, s", "under", 60)]

# In the tables of 0.2.0.
WAITING = """
INSERT INTO schedules (session_pk, key, event, at, due_at, unless_user_writes_after, metadata)
SELECT pk, n, 'The customer has been silent for a day.', at, at, 0, '{}'
FROM sessions, generate_series(1, 10) n, LATERAL (SELECT now() + (3600 + pk * 10 + n) * interval '1 s' AS at) times;

INSERT INTO approvals (
    id, session_pk, tenant, scope, turn_id, agent, tool, arguments, fingerprint, tool_call_id, decider,
    expires_at, due_at
)
SELECT 'apr_' || id, pk, tenant, scope, 'turn_' || id, agent, 'refund', '{"order": 7}', id, 'call_1', 'staff', at, at
FROM sessions, LATERAL (SELECT now() + (3600 + pk) * interval '1 s' AS at) times;
"""


def measure(quick):
    sessions = 1000 if quick else 100_000
    with turnlane.start(workers=0, program=Release("0.2.0").turnlane) as system:
        stack = system.stack
        stack.web.stop()
        began = time.monotonic()
        stack.sql(stored.FILL.format(tenant=turnlane.TENANT, sessions=sessions) + WAITING)
        stack.sql("VACUUM ANALYZE")
        stack.sql("CHECKPOINT")

        stopped = time.monotonic()
        stack.program = TURNLANE
        stack.cli("migrate", check=True, timeout=600)
        migrated = time.monotonic()
        stack.start_worker(wait=False)
        stack.start_web()
        expect(Api(stack).chat("first", "hello", agent="instant"), "0 hello")
        answered = time.monotonic()

        expect((system.count("turns"), system.count("jobs")), (10 * sessions + 1, 11 * sessions))
        return {
            "migrate, s": migrated - stopped,
            "until the first reply, s": answered - stopped,
            "filling, s": stopped - began,
        }

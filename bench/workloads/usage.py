"""`/v1/usage` over 1,000,000 turns: 30 days, 8 agents with 2 models each, and 20,000 scopes."""

import statistics
import time

from bench.results import Target
from bench.systems import turnlane
from turnlane.db.revision import SCHEMA

TARGETS = [Target("slowest grouping, ms", "at most", 200)]
GROUPINGS = ("", "agent", "agent,version", "model", "day", "day,agent,model", "scope", "tenant")

# What finishing turns append: a row for the turn and one for its model call. A session has ten turns.
FILL = """
INSERT INTO usage_log
SELECT '{tenant}', 'user-' || mod(n / 10, 20000), now() - (1 - n / {turns}.0) * interval '30 days',
    'agent-' || mod(n / 10, 8), 'v' || n * 4 / {turns}, 'model-' || mod(n / 80, 2), 'completed', false,
    1 - call, call, 0, 900 * call, 100 * call, 0, 0, 0.003 * call
FROM generate_series({first}, {last}) n, generate_series(0, 1) call;
SELECT {schema}.roll_up_usage();
"""


async def measure(quick):
    turns, batch = (2000, 1000) if quick else (1_000_000, 50_000)
    with turnlane.start(workers=0) as system:
        stack = system.stack
        for first in range(0, turns, batch):
            last = first + batch - 1
            stack.sql(FILL.format(tenant=turnlane.TENANT, turns=turns, first=first, last=last, schema=SCHEMA))
        stack.sql("VACUUM ANALYZE")
        with stack.client(stack.new_key(turnlane.TENANT)) as own:
            assert own.get("/v1/usage").json()["data"][0]["turns"] == turns
            times = {name: _median_ms(stack.http if name == "tenant" else own, name) for name in GROUPINGS}
    return {
        "slowest grouping, ms": max(times.values()),
        "notes": [", ".join(f"{name or 'total'}: {ms:.0f} ms" for name, ms in times.items())],
    }


def _median_ms(http, group_by):
    def once():
        began = time.perf_counter()
        http.get("/v1/usage", params={"group_by": group_by, "since": "2020-01-01"}).raise_for_status()
        return (time.perf_counter() - began) * 1000

    return statistics.median(once() for _ in range(7))

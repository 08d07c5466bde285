"""Finds what scans a big table, from PostgreSQL's own counts of the rows that were read."""

import time
from collections import Counter
from urllib.parse import quote

from bench.load import expect
from tests.support.waiting import wait_until

# Enough for the driver to prepare a statement, and for PostgreSQL then to try a generic plan.
CALLS = 12
OTHERS = "FROM pg_stat_activity WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()"
COUNTS = """
SELECT relname, seq_tup_read, (SELECT sum(idx_tup_read) FROM pg_stat_user_indexes WHERE relid = tables.relid)
FROM pg_stat_user_tables tables WHERE relname IN ('sessions', 'turns', 'messages')
"""
SEARCHES = (
    *("", "order=asc", "sort=updated_at", "agent=instant", "agent=slow", "agent=slow&sort=updated_at"),
    *(
        "id_prefix=abc",
        "id_contains=nowhere",
        "id_contains=a",
        "q=nowhere",
        "metadata=" + quote('{"plan":"gold"}'),
    ),
    *("created_before=2001-01-01T00:00:00Z", "updated_before=2001-01-01T00:00:00Z"),
)
TENANT_ROUTES = (
    *(f"/v1/sessions?{search}{wide}" for search in SEARCHES for wide in ("", "&all_scopes=true")),
    *(f"/v1/turns?status={status}" for status in ("queued", "running", "failed")),
    *("/v1/sessions?after={id}", "/v1/sessions/{id}/messages", "/v1/sessions/{id}/turns"),
    *("/v1/deliveries", "/v1/replays", "/v1/status", "/v1/scopes", "/v1/inbox"),
    *(f"/v1/{route}all_scopes=true" for route in ("turns?status=failed&", "deliveries?", "status?")),
)
OPERATOR_ROUTES = ("/v1/status", "/v1/status/samples", "/metrics", "/readyz")


def rows_read(stack):
    """Rows by table and way of reading. Ends the stack's connections, which hold their counts back."""
    stack.sql(f"SELECT pg_terminate_backend(pid) {OTHERS}")
    wait_until(lambda: not stack.sql(f"SELECT 1 {OTHERS}"), interval=0.01)
    counts = Counter()
    for table, sequential, indexed in stack.sql(COUNTS):
        counts[table, "in sequence"], counts[table, "by index"] = sequential, int(indexed)
    return counts


def find_scans(system, before, sessions):
    """A sentence for each that read as many rows as half the sessions. Stops the worker.

    `before` is `rows_read` from before the worker was started and given its load.
    """
    stack, found = system.stack, []

    def check(what, ways=("in sequence", "by index")):
        nonlocal before
        now = rows_read(stack)
        scans = [
            f"{rows:,} rows of {table} {way}"
            for (table, way), rows in (now - before).items()
            if way in ways and rows >= sessions / 2
        ]
        if scans:
            found.append(f"{what} read {', '.join(scans)}.")
        before = now

    stack.workers[-1].stop()
    # Thousands of turns rightly read many rows by index.
    check("Turns and sweeps under load", ways=("in sequence",))
    worker = stack.start_worker()
    # Every periodic task runs as the worker starts, and the frequent ones again within this time.
    time.sleep(10)
    worker.stop()
    check("An idle worker's sweeps")

    [(session_id,)] = stack.sql("SELECT id FROM sessions WHERE pk = %s", [sessions // 2])
    for who, key, routes in (
        ("", system.key, TENANT_ROUTES),
        (" by an operator", stack.key, OPERATOR_ROUTES),
    ):
        with stack.client(key) as http:
            for route in routes:
                # Web may answer 503 once, on finding that its connections were ended.
                wait_until(lambda: http.get("/readyz").is_success)
                for _ in range(CALLS):
                    expect((route, http.get(route.format(id=session_id)).status_code), (route, 200))
                check(f"{CALLS} calls of `GET {route}`{who}")
    return found

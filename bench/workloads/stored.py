"""The throughput workload on 1,000,000 stored turns in 100,000 sessions, against an empty database."""

import time

from bench.load import talk_for
from bench.results import Target
from bench.scans import find_scans, rows_read
from bench.systems import turnlane
from bench.workloads.throughput import CLIENTS
from turnlane.core.ids import Owner
from turnlane.features.search.matching import words_of_id

TARGETS = [Target("full / empty", "at least", 0.9), Target("sweeps and routes that scan", "at most", 0)]

FILL = """
-- Spares three million checks of foreign keys that are right by construction.
SET session_replication_role = replica;
INSERT INTO sessions (tenant, scope, id, hash, agent, last_position, last_seq, head_seq, created_at, updated_at)
SELECT '{tenant}', '', md5(n::text), hashtext(n::text) & 2147483647, 'instant', 20, 10, 11, at, at
FROM generate_series(1, {sessions}) n, LATERAL (SELECT now() - ({sessions} - n) * interval '1 s' AS at) times;

INSERT INTO turns (
    session_pk, seq, id, root_id, agent, status, input, output, output_text, attempts,
    created_at, started_at, finished_at
)
SELECT
    pk, seq, turn_id, turn_id, agent, 'completed',
    json_build_array(json_build_object('role', 'user', 'content', rpad(id, 200, ' and so on'))),
    json_build_array(json_build_object('role', 'assistant', 'content', reply)), reply, 1,
    created_at, created_at, created_at
FROM sessions, generate_series(1, 10) seq, LATERAL (
    SELECT 'turn_' || lpad(to_hex(pk * 16 + seq), 32, '0') AS turn_id, 2 * (seq - 1) || ' ' || left(id, 24) AS reply
) made;

INSERT INTO messages (session_pk, position, id, turn_id, turn_seq, message, created_at)
SELECT session_pk, 2 * seq - 1 + i, 'msg_' || substr(id, 6) || '_' || i, id, seq, message, created_at
FROM turns, LATERAL (VALUES (0, (input -> 0)::jsonb), (1, (output -> 0)::jsonb)) pair (i, message);

-- The sessions are in the search index already. Their messages are left out: the `search` workload has those.
INSERT INTO catalog SELECT pk, tenant, agent, created_at, updated_at, epoch, last_position FROM sessions;
UPDATE index_progress SET walked_pk = {sessions}, seen_pk = {sessions};
"""


async def measure(quick):
    sessions, clients, rounds, seconds = (3000, 4, 1, 0.5) if quick else (100_000, CLIENTS, 4, 2)
    with turnlane.start() as empty, turnlane.start(workers=0) as full:
        began = time.monotonic()
        full.stack.sql(FILL.format(tenant=turnlane.TENANT, sessions=sessions))
        index_ids(full.stack)
        # As autovacuum and the checkpointer would have left a database that grew over months.
        full.stack.sql("VACUUM ANALYZE")
        full.stack.sql("CHECKPOINT")
        filling = time.monotonic() - began
        before = rows_read(full.stack)
        full.stack.start_worker()

        on_empty, on_full = await rates_in_turns(empty, full, clients, rounds, seconds)
        scans = find_scans(full, before, sessions)
        return {
            "full / empty": on_full / on_empty,
            "turns/s, full": on_full,
            "turns/s, empty": on_empty,
            "sweeps and routes that scan": len(scans),
            "filling, s": filling,
            "notes": scans
            or ["No sweep, list, status or metrics route scanned sessions, turns or messages."],
        }


def index_ids(stack):
    found = stack.sql("SELECT pk, id FROM sessions")
    words = [words_of_id(Owner(turnlane.TENANT), session_id) for _, session_id in found]
    stack.sql(
        "INSERT INTO id_words SELECT unnest(%s::bigint[]), unnest(%s::text[])::tsvector",
        [[pk for pk, _ in found], words],
    )


async def rates_in_turns(empty, full, clients, rounds, seconds):
    rates = {empty: [], full: []}
    for number in range(1 + rounds):
        for system in (empty, full) if number % 2 else (full, empty):
            turns, took = await talk_for(system, clients, seconds)
            rates[system].append(turns / took)
    # The first round warms up.
    return [sum(rates[system][1:]) / rounds for system in (empty, full)]

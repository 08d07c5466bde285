"""Turn 10,000 of a session against turn 100, with `context.max_messages = 40`, and the storage it takes."""

import statistics
from contextlib import closing

from bench.load import MESSAGE_LENGTH, Conversation, one_session
from bench.results import Target
from bench.systems import turnlane

BATCH = 50
TARGETS = [
    Target("late / early", "at most", 1.3),
    Target("storage, second half / first half", "at most", 1.2),
]


async def advance(system, connection, conversation, turns):
    while conversation.turns < turns:
        batch = min(BATCH, turns - conversation.turns)
        submitted = [await system.submit(connection, conversation) for _ in range(batch)]
        await system.collect(submitted[-1:])


def stored_bytes(stack):
    sizes = (
        "SELECT sum(pg_total_relation_size(name)) FROM unnest('{sessions,turns,messages}'::regclass[]) name"
    )
    return int(stack.sql(sizes)[0][0])


async def measure(quick):
    early_turn, late_turn, timed = (20, 310, 20) if quick else (100, 10_000, 100)
    with turnlane.start() as system, closing(system.connect()) as connection:
        short, long = (Conversation(system, agent="windowed") for _ in range(2))
        await advance(system, connection, short, early_turn - timed // 2)
        # Something that grew with the whole database would slow both of the sessions compared below.
        on_empty = await one_session(system, early_turn + timed // 2, agent="windowed")
        half = (late_turn - timed // 2) // 2
        sizes = [stored_bytes(system.stack)]
        for turns in (half, 2 * half):
            await advance(system, connection, long, turns)
            # Dead rows would otherwise count or not by when autovacuum last came.
            system.stack.sql("VACUUM (FULL, ANALYZE) sessions, turns, messages")
            sizes.append(stored_bytes(system.stack))
        # In turn, so that both meet the same machine and the same database.
        pairs = [(await short.say(connection), await long.say(connection)) for _ in range(timed)]
        system.check_stored_replies()
    early, late = (statistics.median(trips) * 1000 for trips in zip(*pairs, strict=True))
    text = 2 * half * (MESSAGE_LENGTH + len(long.next_message()[1]))
    return {
        "late / early": late / early,
        "early turn, p50 ms": early,
        "early turn before the long session, p50 ms": statistics.median(on_empty[-timed:]) * 1000,
        "late turn, p50 ms": late,
        "storage, second half / first half": (sizes[2] - sizes[1]) / (sizes[1] - sizes[0]),
        "bytes stored for a byte of text": (sizes[2] - sizes[0]) / text,
    }

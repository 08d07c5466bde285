"""A session with 50 inline photos of 3 MB: what PostgreSQL grows by, and a read of its history against one of text."""

import statistics
import time
from contextlib import closing

from bench.load import call, expect
from bench.results import Target
from bench.systems import turnlane
from tests.support.messaging import inline, photo

TARGETS = [Target("stored / photos", "at most", 1.1), Target("read, photos / text", "at most", 1.2)]
_AGENT = '[agents.viewer]\nengine = "rules-en"\ncontext.max_messages = 10\n'


async def measure(quick):
    count, size = (5 if quick else 50), 3_000_000
    with turnlane.start(_AGENT) as system, closing(system.connect()) as connection:

        async def write(session, parts):
            content = [{"type": "text", "text": "What is this?"}, *parts]
            await system.turn(connection, session, [{"role": "user", "content": content}], agent="viewer")

        def database_size():
            return system.stack.sql("SELECT pg_database_size(current_database())")[0][0]

        for _ in range(count):
            await write("text", [])
        before = database_size()
        for _ in range(count):
            await write("photos", [inline(photo(size))])
        grown, reads = database_size() - before, {"text": [], "photos": []}
        for session in [*reads] * 100:
            began = time.monotonic()
            page = await call(connection, "GET", f"/v1/sessions/{session}/messages")
            reads[session].append(1000 * (time.monotonic() - began))
            expect(len(page["data"]), 2 * count)
    text, photos = map(statistics.median, reads.values())
    return {
        "stored / photos": grown / (count * size),
        "read, photos / text": photos / text,
        "read with photos, ms": photos,
        "read of text, ms": text,
    }

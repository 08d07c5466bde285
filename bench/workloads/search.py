"""Searches and lists over 1,000,000 messages: 100,000 sessions in 50,000 scopes, a fifth of them in Chinese."""

import itertools
import json
import random
import time
from contextlib import closing
from string import ascii_lowercase

import psycopg

from bench.load import median_ms
from bench.results import Target
from bench.systems import turnlane
from turnlane.config.settings import Settings
from turnlane.db.pool import Database
from turnlane.features.search.indexing import has_work, index_batch

TARGETS = [Target("slowest search, ms", "at most", 300), Target("slowest list, ms", "at most", 300)]
MESSAGES_EACH, WORDS_EACH = 10, 14

SESSIONS = """
INSERT INTO sessions (tenant, scope, id, hash, agent, last_position, created_at, updated_at)
SELECT '{tenant}', 'user-' || n / 2, md5(n::text), 0, 'instant', {messages}, at, at
FROM generate_series(1, {sessions}) n, LATERAL (SELECT now() - ({sessions} - n) * interval '1 s' AS at) times
"""
_random = random.Random(0)
# Both are drawn by Zipf's law, so the first word is in about seven of ten English messages.
ENGLISH = ["".join(_random.choices(ascii_lowercase, k=3 if rank < 5 else 6)) for rank in range(30_000)]
_CHARACTERS = [chr(0x4E00 + number) for number in range(3000)]
CHINESE = ["".join(_random.choices(_CHARACTERS, k=2)) for _ in range(30_000)]
_WEIGHTS = list(itertools.accumulate(1 / rank for rank in range(1, 30_001)))

SEARCHES = {
    "the commonest word": ENGLISH[0],
    "a common word": ENGLISH[10],
    "a middling word": ENGLISH[200],
    "a rare word": ENGLISH[2000],
    "an order number": "A-1042",
    "a word of the oldest tenth": "recall",
    "a common and a rare word": f"{ENGLISH[0]} {ENGLISH[2000]}",
    "three common words": " ".join(ENGLISH[10:13]),
    "a phrase": f'"{ENGLISH[5]} {ENGLISH[6]}"',
    "common Chinese": CHINESE[0],
    "rare Chinese": CHINESE[1000],
    "one character": CHINESE[0][0],
    "a Chinese phrase": CHINESE[0] + CHINESE[1],
}
LISTS = {
    "all scopes": "sessions?all_scopes=true&sort=updated_at",
    "part of an id": "sessions?all_scopes=true&id_contains=c4ca42",
    "one letter of an id": "sessions?all_scopes=true&id_contains=a",
    "a word in one scope": f"sessions?q={ENGLISH[0]}",
    "scopes": "scopes",
}


def measure(quick):
    sessions = 1100 if quick else 100_000
    with turnlane.start(workers=0) as system:
        stack = system.stack
        _fill(stack, sessions)
        began = time.monotonic()
        with closing(Database(Settings(database_url=stack.database_url))) as db:
            while has_work(db):
                index_batch(db)
        indexing = time.monotonic() - began
        stack.sql("VACUUM ANALYZE")
        with stack.client(system.key, Turnlane_Scope="user-1") as http:
            wide = {"all_scopes": True, "sort": "updated_at"}
            searches = {name: median_ms(http, "sessions", {"q": q, **wide}) for name, q in SEARCHES.items()}
            lists = {name: median_ms(http, route) for name, route in LISTS.items()}
        [(size,)] = stack.sql("SELECT pg_total_relation_size('message_words')")
    return {
        "slowest search, ms": max(searches.values()),
        "slowest list, ms": max(lists.values()),
        "indexing a message, µs": indexing / (sessions * MESSAGES_EACH) * 1e6,
        "index, MB": size / 1e6,
        "notes": [
            ", ".join(f"{name}: {ms:.0f} ms" for name, ms in times.items()) for times in (searches, lists)
        ],
    }


def _fill(stack, sessions):
    stack.sql(SESSIONS.format(tenant=turnlane.TENANT, sessions=sessions, messages=MESSAGES_EACH))
    with psycopg.connect(stack.database_url) as db:
        # Spares a million checks of a foreign key that is right by construction.
        db.execute("SET session_replication_role = replica")
        columns = "session_pk, position, id, turn_id, turn_seq, message"
        with db.cursor().copy(f"COPY turnlane.messages ({columns}) FROM STDIN") as copy:
            for pk, position in itertools.product(range(1, sessions + 1), range(1, MESSAGES_EACH + 1)):
                words, space = (ENGLISH, " ") if pk % 5 else (CHINESE, "")
                text = space.join(_random.choices(words, cum_weights=_WEIGHTS, k=WORDS_EACH))
                if position == 1:
                    text += f" A-{pk}" + " recall" * (pk < sessions / 10)
                message = json.dumps({"role": "user" if position % 2 else "assistant", "content": text})
                copy.write_row((pk, position, f"msg_{pk}_{position}", f"turn_{pk}", 0, message))
    stack.sql("VACUUM ANALYZE")

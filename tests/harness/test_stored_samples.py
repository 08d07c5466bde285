"""Stores that earlier releases wrote must open in every later one.

Never change a file in samples/. When the format changes, add a folder for the new version.
"""

import json
import shutil
from pathlib import Path

import psycopg
import pytest
import redis

from turnlane.sdk import AgentHarness

VERSIONS = sorted((Path(__file__).parent / "samples").iterdir())


@pytest.mark.parametrize("samples", VERSIONS, ids=lambda folder: folder.name)
@pytest.mark.parametrize("kind", ["json", "sqlite", "redis", "postgresql"])
def test_a_stored_sample_opens_verifies_and_goes_on(samples, kind, tmp_path, request):
    if kind == "redis":
        url = request.getfixturevalue("redis_url")
        with redis.Redis.from_url(url) as server:
            for command in json.loads((samples / "redis.json").read_bytes()):
                server.execute_command(*command)
    elif kind == "postgresql":
        url = request.getfixturevalue("database_url")
        with psycopg.connect(url) as db:
            db.execute((samples / "postgresql.sql").read_bytes())
    else:
        url = f"{kind}:///{shutil.copy(samples / f'chat.{kind}', tmp_path)}"

    context = {"max_messages": 8, "summarize_with": "rules"}
    with AgentHarness(
        lambda turn: turn.history[0]["content"], None, url, signing_keys=["sample"], context=context
    ) as harness:
        expected = json.loads((samples / "expected.json").read_bytes())
        assert [vars(session) for session in harness.store.list_sessions()] == expected
        assert harness.chat("李明", "again").endswith("The user is 李明.")
        harness.store.verify("李明")

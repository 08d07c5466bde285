import json
import sqlite3
import subprocess
import sys
from contextlib import closing

import psycopg
import pytest

from tests.support.servers import PostgresServer, RedisServer
from turnlane.sdk import AgentHarness, ConfigError, StoreError
from turnlane.sdk.stores import open_store


@pytest.mark.parametrize(
    ("scheme", "damage"),
    [
        ("json", lambda data: data[: len(data) // 2]),
        ("json", lambda data: b'{"someone": "else\'s file"}'),
        ("json", lambda data: data.replace(b'"role"', b'"rule"')),
        ("json", lambda data: data.replace(b'"state": {}', b'"state": 1')),
        ("json", lambda data: data.replace(b'"version": 1', b'"version": 2')),
        ("json", lambda data: data.replace(b'"state": {}', b'"state": {"n": NaN}')),
        ("json", lambda data: b"[" * 100_000),
        ("sqlite", lambda data: b"not a database" * 100),
        ("sqlite", lambda data: data[:5000]),
    ],
)
def test_a_damaged_file_is_reported_and_left_as_it_is(tmp_path, scheme, damage):
    path = tmp_path / "chat"
    with AgentHarness(store=f"{scheme}:///{path}") as earlier:
        earlier.chat("s", "hi")
    path.write_bytes(damaged := damage(path.read_bytes()))
    for use in (lambda: earlier.chat("s", "hi"), lambda: AgentHarness(store=f"{scheme}:///{path}")):
        with pytest.raises(StoreError, match=str(path)):
            use()
    assert path.read_bytes() == damaged


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_json_file_that_an_editor_saved_still_verifies(tmp_path, encoding):
    path = tmp_path / "chat.json"
    harness = AgentHarness(store=f"json:///{path}", signing_keys=["key"])
    harness.chat("s", "我叫李明")
    path.write_text(json.dumps(json.loads(path.read_bytes()), indent=4), encoding=encoding, newline="\r\n")
    assert harness.chat("s", "hi").startswith("李明")


def test_a_write_that_fails_half_way_stores_none_of_the_turn(tmp_path):
    with AgentHarness(
        lambda turn: turn.state.update(n=1) or "hi", store=f"sqlite:///{tmp_path}/db"
    ) as harness:
        with closing(sqlite3.connect(tmp_path / "db")) as db:
            db.execute(
                "CREATE TRIGGER full BEFORE INSERT ON harness_messages WHEN new.position = 2 "
                "BEGIN SELECT raise(FAIL, 'disk full'); END"
            )
        with pytest.raises(StoreError, match="disk full") as raised:
            harness.chat("s", "private words")
        assert "private" not in str(raised.value)
        assert list(harness.store.list_sessions()) == []


@pytest.mark.slow
@pytest.mark.parametrize("kind", [PostgresServer, RedisServer])
def test_a_server_that_is_away_gives_an_error_and_is_found_again(kind):
    with kind() as server, AgentHarness(store=server.new_database()) as harness:
        harness.chat("s", "hi")
        server.stop()
        with pytest.raises(StoreError):
            harness.chat("s", "hi")
        server.start()
        assert harness.chat("s", "我叫李明").startswith("你好")


@pytest.mark.slow
@pytest.mark.parametrize("store", ["redis", "postgresql"], indirect=True)
def test_a_process_that_dies_in_a_turn_does_not_block_the_session(harness, store):
    script = (
        "import os, turnlane.sdk.stores.redis as redis_store; from turnlane.sdk import AgentHarness\n"
        "redis_store.LOCK_SECONDS = 0.5\n"
        f"AgentHarness(lambda turn: os._exit(7), store={store!r}).chat('s', 'lost')"
    )
    assert subprocess.run([sys.executable, "-c", script], timeout=120).returncode == 7
    assert harness(lambda turn: str(turn.history)).chat("s", "hi") == "[]"


def test_postgresql_holds_messages_as_jsonb(database_url):
    with AgentHarness(store=database_url) as harness, psycopg.connect(database_url) as db:
        harness.chat("s", "hi")
        found = db.execute('SELECT position FROM harness_messages WHERE message @> \'{"content": "hi"}\'')
        assert found.fetchall() == [(1,)]


@pytest.mark.parametrize(
    "url", ["chat.db", "", "mysql://me:hunter2@127.0.0.1/db", "sqlite://chat.db", "json://"]
)
def test_a_wrong_url_is_told_the_right_form(url):
    with pytest.raises(ConfigError, match=":///") as raised:
        AgentHarness(store=url)
    assert "hunter2" not in str(raised.value)


def test_a_reader_does_not_create_a_missing_file(tmp_path):
    with pytest.raises(StoreError, match="There is no store"):
        open_store(f"sqlite:///{tmp_path}/typo.db", create=False)
    assert list(tmp_path.iterdir()) == []

import os
import stat
from contextlib import contextmanager

import psycopg
import pytest
import redis

from tests.support.servers import PostgresServer
from turnlane.cli.embedded import programs
from turnlane.cli.embedded.folders import socket_folder
from turnlane.cli.embedded.postgres import Postgres
from turnlane.core.errors import ConfigError, Unavailable


@contextmanager
def running(server):
    child = server.spawn()
    try:
        child.wait_until(server.is_ready)
        yield child
    finally:
        child.stop()


@pytest.mark.slow
def test_committed_rows_outlive_a_kill():
    with PostgresServer() as server:
        url = server.new_database()
        with psycopg.connect(url) as db:
            db.execute("CREATE TABLE notes AS SELECT '李明' AS note")
        server.restart()
        with psycopg.connect(url) as db:
            assert db.execute("SELECT note, length(note) FROM notes").fetchall() == [("李明", 2)]
            for setting, value in (("fsync", "on"), ("synchronous_commit", "on"), ("listen_addresses", "")):
                assert db.execute(f"SHOW {setting}").fetchone() == (value,)


def test_the_values_of_a_failed_statement_stay_out_of_the_log(postgres, database_url):
    with psycopg.connect(database_url, autocommit=True) as db:
        db.execute("CREATE TABLE notes (note text CHECK (note = ''))")
        for statement in ("INSERT INTO notes VALUES ('my secret')", "SELECT 'my secret'::int"):
            with pytest.raises(psycopg.Error):
                db.execute(statement)
    assert "ready to accept connections" in postgres.log()
    assert "my secret" not in postgres.log()


def test_redis_saves_nothing_and_opens_no_port(redis_url):
    with redis.Redis.from_url(redis_url, decode_responses=True) as client:
        assert client.config_get("save", "appendonly", "port") == {
            "save": "",
            "appendonly": "no",
            "port": "0",
        }


@pytest.mark.slow
def test_with_nothing_installed_a_fetched_server_runs_in_a_long_odd_private_path(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr(programs, "POSTGRES_FOLDERS", ())
    folder = tmp_path / ("it's 数据, 100% " * 8)
    folder.mkdir(0o700)
    with running(server := Postgres(folder)), psycopg.connect(server.create_database()) as db:
        assert db.info.server_version // 10_000 == programs.FETCHED_POSTGRES
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700

    monkeypatch.undo()  # Whichever version the machine has, this data needs the one that wrote it.
    (folder / "postgres" / "postmaster.pid").write_text(f"{os.getpid()}\n")
    with running(server := Postgres(folder)):
        assert server.create_database() == server.url()


def test_a_failed_fetch_names_the_ways_out(tmp_path, monkeypatch):
    async def offline(spec, prefix):
        raise OSError("no route to host")

    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr(programs, "cache_folder", lambda: tmp_path)
    monkeypatch.setattr(programs, "_install", offline)
    with pytest.raises(Unavailable, match=r"(?s)no route to host.*TURNLANE_REDIS_URL"):
        programs.find_redis()


def test_a_socket_folder_that_is_a_link_is_refused(tmp_path):
    sockets = socket_folder(tmp_path)
    sockets.rmdir()
    sockets.symlink_to(tmp_path)
    try:
        with pytest.raises(ConfigError, match="belongs to another user"):
            socket_folder(tmp_path)
    finally:
        sockets.unlink()

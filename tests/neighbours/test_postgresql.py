"""PostgreSQL that refuses, is read-only, is full, or is set up in an unusual way."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import psycopg
import pytest

from tests.queue.driver import Queue
from tests.support.api import FILES, Api, config, error_of, ok, path, unique
from tests.support.waiting import wait_until
from turnlane.config.settings import Settings
from turnlane.core.errors import ConfigError, Unavailable
from turnlane.db.migrate import migrate
from turnlane.db.pool import Database
from turnlane.features.installed import sql_hooks

STEPPING = """
def reply(turn):
    try:
        return turn.step("look up", lambda: turn.text)
    except Exception:
        return "swallowed"
"""


@pytest.fixture(scope="module")
def api(make_module_stack):
    stepping = '[agents.stepping]\nengine = "python"\ntarget = "stepping:reply"'
    return Api(make_module_stack(config(stepping), FILES | {"stepping.py": STEPPING}))


@contextmanager
def refusing(api, table, condition, error):
    """PostgreSQL raises its own `error` for rows that meet the condition."""
    api.stack.sql(
        f"""CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE {error}; END';
        CREATE TRIGGER refuse BEFORE INSERT ON {table} FOR EACH ROW WHEN ({condition}) EXECUTE FUNCTION refuse()"""
    )
    try:
        yield
    finally:
        api.stack.sql("DROP FUNCTION refuse CASCADE")


@pytest.mark.slow
def test_a_reply_that_is_always_refused_fails_and_its_session_goes_on(api):
    with refusing(api, "messages", "NEW.message::text ~ 'poison'", "query_canceled"):
        turn = api.run(session := unique(), "poison")
        assert (turn["error"]["code"], len(api.runs(turn))) == ("not_stored", 1)
        assert api.chat(session, "next") == "0: next"


@pytest.mark.slow
def test_an_appended_message_that_is_always_refused_does_not_block_its_session(api):
    with refusing(api, "messages", "NEW.message::text ~ 'poison'", "query_canceled"):
        turn = api.append(session := unique(), "poison")
        assert api.wait(turn)["error"]["code"] == "not_stored"
        assert api.chat(session, "next") == "0: next"


@pytest.mark.slow
def test_a_step_that_is_always_refused_fails_its_turn_and_is_not_left_running(api):
    with refusing(api, "steps", "NEW.result::text ~ 'poison'", "query_canceled"):
        turn = api.run(session := unique(), "poison", agent="stepping")
        assert turn["error"]["code"] == "not_stored"
        assert api.stack.sql("SELECT status FROM steps WHERE turn_id = %s", [turn["id"]]) == [
            ("interrupted",)
        ]
        assert api.chat(session, "next") == "next"


@pytest.mark.slow
def test_a_history_that_can_never_be_read_fails_its_turn(api):
    api.chat(source := unique(), "poison")
    copy = ok(api.http.post(path(source, "/fork")))["id"]
    api.stack.sql(
        """CREATE FUNCTION read(message jsonb) RETURNS boolean LANGUAGE plpgsql COST 10000
        AS $$ BEGIN IF message::text ~ 'poison' THEN RAISE query_canceled; END IF; RETURN true; END $$;
        ALTER TABLE messages RENAME TO stored;
        CREATE VIEW messages AS SELECT * FROM stored WHERE read(message)"""
    )
    try:
        assert api.run(copy, "hi")["error"]["code"] == "not_stored"
    finally:
        api.stack.sql("DROP FUNCTION read CASCADE; ALTER TABLE stored RENAME TO messages")


@pytest.mark.slow
@pytest.mark.parametrize("lock", ["SELECT FROM turnlane.sessions FOR UPDATE", "LOCK turnlane.messages"])
def test_timeouts_behind_a_lock_are_not_refusals(api, lock):
    held = api.start(unique(), f"gate {(gate := unique())}")
    time_out = """SELECT pg_cancel_backend(pid) FROM pg_stat_activity
        WHERE datname = current_database() AND wait_event_type = 'Lock' AND query ~ 'finish_turn|is_unlocked'"""
    with psycopg.connect(api.stack.database_url) as db:
        db.execute(lock)
        api.open_gate(gate)
        wait_until(lambda: api.stack.sql(time_out))
        # Long enough for five refusals, had they been counted.
        until = time.monotonic() + 3
        wait_until(lambda: api.stack.sql(time_out) is not None and time.monotonic() > until)
    assert (api.wait(held)["status"], len(api.runs(held))) == ("completed", 1)


@pytest.mark.slow
def test_a_fork_is_not_tried_again_after_a_failure_that_may_have_left_a_copy(api):
    api.chat(session := unique(), "hi")
    api.stack.sql("CREATE SEQUENCE tries")
    with refusing(api, "sessions", "nextval('turnlane.tries') = 1", "connection_failure"):
        assert api.http.post(path(session, "/fork")).status_code == 503


@pytest.mark.slow
def test_a_full_disk_is_told_and_waited_out(api):
    held = api.start(unique(), f"gate {(gate := unique())}")
    with refusing(api, "turn_log", "true", "disk_full"):
        api.open_gate(gate)
        wait_until(lambda: "DiskFull" in api.stack.workers[0].log())
        assert "full disk" in error_of(api.http.post(f"/v1/turns/{held['id']}/cancel"), 503)["message"]
        assert "full disk" in error_of(api.http.get("/readyz"), 503)["message"]
    assert (api.wait(held)["status"], len(api.runs(held))) == ("completed", 1)
    wait_until(lambda: api.http.get("/readyz").status_code == 200)


@pytest.mark.slow
def test_a_read_only_database_is_not_ready_until_it_takes_writes_again(api):
    name = psycopg.conninfo.conninfo_to_dict(api.stack.database_url)["dbname"]
    with psycopg.connect(api.stack.database_url, autocommit=True) as db:
        db.execute(f"ALTER DATABASE {name} SET default_transaction_read_only = on")
        db.execute(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = %s AND pid <> pg_backend_pid()",
            [name],
        )
        wait_until(lambda: "read-only" in api.http.get("/readyz").text)
        db.execute(f"ALTER DATABASE {name} RESET default_transaction_read_only")
    wait_until(lambda: api.post("after", "hi", wait=30).status_code == 200)


def test_a_stricter_default_isolation_refuses_no_submit(postgres, redis_url):
    url = f"{postgres.new_migrated_database()}&options=-c%20default_transaction_isolation%3Dserializable"
    with Queue(url, redis_url) as queue, ThreadPoolExecutor(8) as pool:
        # Too large to share a batch, so they meet in PostgreSQL.
        assert len(set(pool.map(lambda _: queue.submit("s", "x" * 100_001), range(24)))) == 24


def test_migrate_names_the_privilege_that_it_lacks_and_then_uses_an_administrators_schema(database_url):
    role, name = unique("role").replace("-", "_"), psycopg.conninfo.conninfo_to_dict(database_url)["dbname"]
    settings = Settings(database_url=database_url.replace("postgres@", f"{role}@"))
    with psycopg.connect(database_url, autocommit=True) as admin:
        admin.execute(f"CREATE ROLE {role} LOGIN; CREATE SCHEMA turnlane AUTHORIZATION {role}")
        with pytest.raises(ConfigError, match="GRANT CREATE ON DATABASE"):
            migrate(settings, sql_hooks())
        admin.execute(f"GRANT CREATE ON DATABASE {name} TO {role}")
    migrate(settings, sql_hooks())
    db = Database(settings)
    db.check_writable()
    db.close()


def test_a_statement_that_gave_up_on_a_lock_leaves_no_backend_waiting(migrated_database_url):
    database = Database(Settings(database_url=migrated_database_url), "test", connections=1, patience=1)
    with closing(database), psycopg.connect(migrated_database_url) as holder:
        holder.execute("LOCK TABLE turnlane.browser_tokens")
        with pytest.raises(Unavailable), database.connect() as db:
            db.exec_driver_sql("DELETE FROM turnlane.browser_tokens")
        waiting = (
            "SELECT pid FROM pg_locks WHERE relation = 'turnlane.browser_tokens'::regclass AND NOT granted"
        )
        wait_until(lambda: not holder.execute(waiting).fetchall())

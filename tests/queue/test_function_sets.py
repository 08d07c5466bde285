"""Each release's SQL functions are a set of their own, so releases can share a database."""

import re
import shutil
from contextlib import suppress
from pathlib import Path

import httpx2
import pytest

from tests.queue.driver import WORKER
from tests.support.api import Api
from tests.support.waiting import wait_until
from turnlane.db import functions
from turnlane.queue.claim import claim_overdue

SHARED = Path(functions.__file__).parents[2]


def other_release(folder):
    """The environment of a release whose submit_turn has one more argument, and marks the turns that it makes."""
    shutil.copytree(SHARED / "turnlane", folder / "turnlane")
    path = folder / "turnlane/queue/submit.sql"
    source = path.read_text().replace(
        "p_may_interrupt boolean", "p_new text DEFAULT '', p_may_interrupt boolean"
    )
    path.write_text(
        source.replace("p_metadata json DEFAULT '{}'", """p_metadata json DEFAULT '{"other": 1}'""")
    )
    return {"PYTHONPATH": folder}


def sets(stack):
    return {
        name for (name,) in stack.sql("SELECT nspname FROM pg_namespace WHERE nspname LIKE 'turnlane\\_%'")
    }


@pytest.mark.slow
def test_two_releases_serve_side_by_side_and_only_an_unused_set_is_dropped(make_stack, tmp_path):
    stack, other = make_stack(), other_release(tmp_path)
    api = Api(stack)
    web = stack.start_web(env=other, wait=False)
    with stack.client(url=web.url) as http:

        def submit():
            return http.post("/v1/sessions/s/turns?wait=60", json={"input": "hi"})

        def readiness():
            with suppress(httpx2.TransportError):
                return http.get("/readyz").json()

        assert wait_until(readiness)["error"]["code"] == "not_migrated"
        assert submit().status_code == 503

        stack.cli("migrate", env=other, check=True)
        stack.cli("migrate", "--drop-unused", check=True)
        assert readiness()["status"] == "ok"
        assert (submit().json()["metadata"], api.run("s", "hi")["metadata"]) == ({"other": 1}, {})
    assert len(sets(stack)) == 2

    web.stop()
    stack.sql("UPDATE function_sets SET used_at = now() - interval '1 hour'")
    stack.cli("migrate", check=True)
    assert len(sets(stack)) == 2
    stack.cli("migrate", "--drop-unused", check=True)
    assert sets(stack) == {functions.SCHEMA}
    assert api.run("s", "hi")["status"] == "completed"


@pytest.mark.slow
def test_a_serving_process_marks_its_set_as_used(make_stack):
    stack = make_stack(workers=0)
    for start in (stack.start_web, stack.start_worker):
        stack.sql("DELETE FROM function_sets")
        start()
        wait_until(lambda: stack.sql("SELECT name FROM function_sets") == [(functions.SCHEMA,)])


def test_what_is_installed_is_the_files_word_for_word(queue):
    files = "".join(path.read_text() for path in SHARED.rglob("*.sql"))
    bodies = queue.sql("SELECT prosrc FROM pg_proc WHERE pronamespace = %s::regnamespace", functions.SCHEMA)
    assert len(bodies) == len(re.findall("^CREATE ", files, re.MULTILINE))
    assert all(body in files for (body,) in bodies)


def test_every_function_that_python_calls_has_its_settings(queue):
    source = "".join(path.read_text() for path in SHARED.rglob("*.py"))
    called = set(re.findall(r'\bcall\(\s*(?:\w+,\s*)?"(\w+)"', source))
    query = "SELECT proname FROM pg_proc WHERE pronamespace = %s::regnamespace AND proconfig IS NOT NULL"
    assert len(called) > 20
    assert called <= {name for (name,) in queue.sql(query, functions.SCHEMA)}


def test_a_worker_leaves_alone_a_turn_that_needs_a_later_release(queue):
    queue.submit("later"), queue.submit("later")
    queue.sql("UPDATE turnlane.turns SET level = 99 WHERE seq = 2")
    assert queue.complete(queue.claim("later"), then=WORKER) is None
    assert queue.claim("later") is None

    # Nor does it stand in the way of the sessions behind it.
    ordinary = queue.submit("ordinary")
    assert claim_overdue(queue.db, WORKER, grace=0).turn_id == ordinary
    assert not queue.db.call("worker_overview", worker="worker", agents=WORKER.agents, grace=0)["overdue"]

"""A copy of the source gets the folder notes/ and one line in the list of features. That makes it a later release."""

import json
import shutil
from contextlib import suppress
from pathlib import Path

import httpx2
import pytest

from tests.support.api import Api, ok, unique
from tests.support.waiting import wait_until
from turnlane.db.revision import REVISION
from turnlane.features import installed

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def later(tmp_path_factory):
    """The environment in which `turnlane` is the release with notes."""
    folder = tmp_path_factory.mktemp("later")
    shutil.copytree(Path(installed.__file__).parents[1], folder / "turnlane")
    shutil.copytree(Path(__file__).with_name("notes"), folder / "turnlane/features/notes")
    listed = folder / "turnlane/features/installed.py"
    listed.write_text(listed.read_text().replace("NAMES = (", 'NAMES = ("notes",'))
    return {"PYTHONPATH": folder}


@pytest.fixture(scope="module")
def upgraded(make_module_stack, later):
    stack = make_module_stack(workers=0)
    stack.web.stop()
    stack.cli("migrate", env=later, check=True)
    stack.start_worker(env=later, wait=False)
    stack.start_web(env=later)
    return stack


def test_its_route_job_hook_inbox_export_and_erasure_all_work(upgraded):
    scope = unique("scope")

    def stored():
        return upgraded.sql("SELECT (SELECT count(*) FROM notes), (SELECT count(*) FROM note_counts)")[0]

    with upgraded.client(Turnlane_Scope=scope) as http:
        for session in ("kept", "erased"):
            Api(upgraded, http).run(session, "hi")
            ok(http.post(f"/v1/sessions/{session}/notes", json={"text": f"about {session}"}))
        assert "/v1/sessions/{session_id}/notes" in ok(http.get("/openapi.json"))["paths"]
        wanted = ["ABOUT ERASED", "ABOUT KEPT"]

        def exported():
            lines = map(json.loads, http.get("/v1/export/lines").text.splitlines())
            rows = (row for line in lines for row in line["stored"]["rows"])
            return [json.loads(text)["text"] for table, text in rows if table == "notes"]

        wait_until(lambda: exported() == wanted)
        assert stored() == (2, 2)
        items = ok(http.get("/v1/inbox", params={"kind": "note"}))["data"]
        assert [item["reason"] for item in items] == ["ABOUT KEPT", "ABOUT ERASED"]
        ok(http.delete("/v1/sessions/erased"))
        assert stored() == (1, 2)
        ok(http.delete("/v1/scope"))
        assert stored() == (0, 0)


def test_a_periodic_task_fails_alone_and_the_status_says_so(upgraded, later):
    ok(upgraded.http.patch("/v1/sessions/expiring", json={"expire_after_seconds": 0.1}))
    wait_until(lambda: upgraded.http.get("/v1/sessions/expiring").status_code == 404)

    def reported():
        tasks = {task["name"]: task for task in ok(upgraded.http.get("/v1/status"))["periodic_tasks"]}
        return all(task["succeeded_at"] or task["failed_at"] for task in tasks.values()) and tasks

    tasks = wait_until(reported)
    failing = tasks.pop("always_fails")
    assert (failing["succeeded_at"], failing["error"]) == (None, "LookupError")
    assert tasks.keys() == {task.name for task in installed.periodic_tasks()}
    assert all(task["succeeded_at"] and not task["failed_at"] for task in tasks.values())
    said = upgraded.cli("status", env=later, check=True).stdout
    assert "always_fails is failing with LookupError, and has never succeeded" in said
    assert "a customer's words" not in upgraded.logs()


def test_an_earlier_release_refuses_the_database(upgraded):
    for command in ("worker", "migrate"):
        refused = upgraded.cli(command)
        assert (refused.returncode, "revision 9000, from a newer Turnlane" in refused.stderr) == (2, True)
    web = upgraded.start_web(wait=False)
    with upgraded.client(url=web.url, Turnlane_Scope="any") as http:

        def readiness():
            with suppress(httpx2.TransportError):
                return http.get("/readyz").json()

        assert wait_until(readiness)["error"]["code"] == "not_migrated"
        assert http.delete("/v1/scope").status_code == 503
        assert http.post("/v1/sessions/s/turns", json={"input": "hi"}).status_code == 503
    web.stop()


def test_migrate_names_what_is_alive_and_changes_nothing_until_it_has_stopped(make_stack, later):
    stack = make_stack()
    [worker], api = stack.workers, Api(stack)
    # A process of the later release may be started early. It waits, and holds nothing up.
    early = stack.start_web(env=later, wait=False)
    stack.cli("migrate", "--drop-unused", check=True)

    refused = stack.cli("migrate", env=later)
    assert refused.returncode == 1
    assert f"worker {worker.pid}@" in refused.stderr
    assert " web " in refused.stderr
    assert stack.sql("SELECT version_num FROM alembic_version") == [(REVISION,)]
    assert api.run("s", "hi")["status"] == "completed"

    worker.stop()
    waiting = api.submit("s", "still there?")
    assert " web " in stack.cli("migrate", env=later).stderr
    stack.web.stop()
    stack.cli("migrate", env=later, check=True)
    assert len(stack.sql("SELECT 1 FROM pg_namespace WHERE nspname LIKE 'turnlane\\_%'")) == 1
    stack.start_worker(env=later)
    with stack.client(url=early.url) as http:
        assert Api(stack, http).wait(waiting)["status"] == "completed"

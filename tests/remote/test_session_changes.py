"""Whatever is done to its session, a remote agent is told of the calls that its own tools have made."""

import pytest

from tests.remote.test_wire import STARTED, cut, own_call, result, run, text
from tests.support.api import Api, ok, path, unique
from tests.support.model_server import ModelServer, events, hang
from tests.support.waiting import wait_until
from turnlane.engines.tools.outcomes import UNKNOWN_OUTCOME

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def remote():
    with ModelServer(default=lambda request: run(text("Hello."))(request)) as running:
        yield running


@pytest.fixture(scope="module")
def api(make_module_stack, remote):
    far = f'engine = "ag-ui"\nurl = "{remote.url}"\nmax_attempts = 1\n'
    return Api(
        make_module_stack(f'default_agent = "far"\n[agents.far]\n{far}[agents.frail]\n{far}fallback = "far"')
    )


@pytest.fixture
def session():
    return unique()


def last_shown(remote):
    return str(remote.requests[-1].messages)


def test_after_an_edit(api, remote, session):
    remote.script(run(*own_call(), result(), text("Done.")))
    api.run(session, "Refund it, please.", replaces=api.run(session, "Refund it.")["id"])
    assert "paid" in last_shown(remote) and "Done." not in last_shown(remote)


def test_in_a_fork_which_has_a_thread_of_its_own(api, remote, session):
    remote.script(run(*own_call(), result(), text("Done.")))
    api.run(session, "Refund it.")
    api.run(ok(api.http.post(path(session, "/fork"), json={}))["id"], "More.")
    assert "paid" in last_shown(remote)
    assert remote.requests[-1].body["threadId"] != remote.requests[-2].body["threadId"]


@pytest.mark.parametrize("then", ["retry", "message", "fallback"])
def test_after_a_run_that_was_cut(api, remote, session, then):
    remote.script(events(STARTED, *own_call(), result(), *own_call("c2", "wire"), cut))
    turn = api.run(session, "Refund it.", agent="frail" if then == "fallback" else "far")
    if then == "retry":
        turn = ok(api.http.post(f"/v1/turns/{turn['id']}/retry", params={"wait": 80}))
    elif then == "message":
        turn = api.run(session, "Well?")
    assert (turn["output_text"], "paid" in last_shown(remote)) == ("Hello.", True)
    assert UNKNOWN_OUTCOME in last_shown(remote) or "unknown: it may have taken effect" in last_shown(remote)
    assert ok(api.http.get("/v1/calls", params={"session_id": session, "status": "unknown"}))["data"]


def test_after_a_pause(api, remote, session):
    remote.script(events(STARTED, *own_call(), result(), hang()))
    turn = api.submit(session, "Refund it.")
    wait_until(
        lambda: ok(api.http.get("/v1/calls", params={"session_id": session, "status": "succeeded"}))["data"]
    )
    api.patch(session, paused=True)
    api.wait(turn)
    api.patch(session, paused=False)
    assert (api.chat(session, "Well?"), "paid" in last_shown(remote)) == ("Hello.", True)

"""A tool with default rules is paid once in every engine, whatever stops its turn."""

import pytest

from tests.contract.orders import call, call_again, results, retry, runs
from tests.support.api import ok
from tests.support.model_server import say
from tests.support.waiting import wait_until
from turnlane.core.messages import text_of
from turnlane.engines.tools.outcomes import UNKNOWN_OUTCOME

pytestmark = pytest.mark.slow


def wired(api, order):
    return runs(api, order, "hold")


def listed(api, what, order):
    return ok(api.http.get(f"/v1/{what}", params={"session_id": order}))["data"]


def statuses(api, order):
    return [each["status"] for each in listed(api, "calls", order)]


def start_wire(api, server, agent, order):
    server.on(order, call(order, "wire"), say("Done."))
    turn = api.submit(order, order, agent=agent)
    wait_until(lambda: wired(api, order))
    return turn


def ask_for_approval(api, server, engine, order):
    """The engine's agent has no rule of its own. It takes the session over from one that has."""
    api.chat(order, "Hello.", agent="careful")
    server.on(order, call(order, "wire"), say("It waits."))
    [approval] = api.run(order, order, agent=engine, handoff=True)["approvals"]
    assert wired(api, order) == 0
    return approval


def approve(api, approval):
    decided = ok(api.http.post(f"/v1/approvals/{approval['id']}/decision", json={"approve": True}))
    return {"id": decided["decision_turn_id"]}


def test_a_call_finishes_after_a_cancel_and_a_retry_gets_its_result(api, server, engine, order):
    turn = start_wire(api, server, engine, order)
    api.cancel(turn)
    api.open_gate(f"release {order}")
    wait_until(lambda: statuses(api, order) == ["succeeded"])
    assert (retry(api, turn)["output_text"], wired(api, order)) == ("Done.", 1)
    assert results(server.requests_for(order)[-1].messages) == [f"held {order}"]


def test_an_edit_does_not_hide_a_call_from_the_model(api, server, engine, order):
    server.on(order, call(order), say("Done."))
    first = api.run(order, order, agent=engine)
    api.chat(order, f"{order} was a mistake", replaces=first["id"])
    [request] = server.requests_for(f"{order} was a mistake")
    assert any(f"refunded {order}" in text_of(message) for message in request.messages)


def test_an_inherited_approval_holds_and_its_call_is_made_once(api, server, engine, order):
    approval = ask_for_approval(api, server, engine, order)
    api.open_gate(f"release {order}")
    assert results(api.wait(approve(api, approval))["output"]) == [f"held {order}"]
    assert [each["call_status"] for each in listed(api, "approvals", order)] == ["succeeded"]
    assert wired(api, order) == 1


@pytest.fixture(scope="module")
def timed_out(api, server, engines):
    turns = {engine: start_wire(api, server, f"hasty-{engine}", f"late {engine}") for engine in engines}
    for engine, turn in turns.items():
        wait_until(lambda turn=turn: api.get(turn)["last_error"])
        api.open_gate(f"release late {engine}")
    return turns


def test_a_call_finishes_after_the_timeout(api, engine, timed_out):
    order = f"late {engine}"
    assert (results(api.wait(timed_out[engine])["output"]), wired(api, order)) == ([f"held {order}"], 1)


@pytest.fixture(scope="module")
def disconnected(api, server, engines):
    """Every connection to PostgreSQL is lost while the tools run."""
    turns = {engine: start_wire(api, server, engine, f"cut {engine}") for engine in engines}
    api.stack.sql(
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity"
        " WHERE datname = current_database() AND application_name LIKE '%%worker%%'"
    )
    for engine in engines:
        api.open_gate(f"release cut {engine}")
    return {engine: api.wait(turn) for engine, turn in turns.items()}


def test_trouble_in_storage_does_not_run_a_tool_again(api, engine, disconnected):
    order = f"cut {engine}"
    assert (results(disconnected[engine]["output"]), wired(api, order)) == ([f"held {order}"], 1)


@pytest.fixture(scope="module")
def killed(api, server, engines):
    """One kill -9 catches an approved call of every engine."""
    turns = {}
    for engine in engines:
        turns[engine] = approve(api, ask_for_approval(api, server, engine, order := f"killed {engine}"))
        wait_until(lambda order=order: wired(api, order))
    api.stack.workers[-1].kill()
    for engine in engines:
        api.open_gate(f"release killed {engine}")
    api.stack.start_worker()
    return {engine: api.wait(turn) for engine, turn in turns.items()}


def test_an_approved_call_that_was_killed_is_unknown_until_it_is_resolved(api, server, engine, killed):
    order = f"killed {engine}"
    assert (results(killed[engine]["output"]), statuses(api, order)) == ([UNKNOWN_OUTCOME], ["unknown"])

    server.on(again := f"{order} again", call_again(engine, order, "wire"), say("Sorry."))
    later = api.run(order, again)
    assert (results(later["output"]), later["approvals"]) == ([UNKNOWN_OUTCOME], [])

    [unknown] = listed(api, "calls", order)
    resolved = ok(api.http.post(f"/v1/calls/{unknown['id']}/resolution", json={"happened": True}))
    assert api.wait({"id": resolved["resolution"]["turn_id"]})["status"] == "completed"
    assert (statuses(api, order), wired(api, order)) == (["succeeded"], 1)

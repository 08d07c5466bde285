"""Tools that run inside a real remote agent are paid once, whichever process is killed."""

from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.contract.orders import call, runs
from tests.replay.installation import replayed
from tests.support.api import Api, ok, unique
from tests.support.model_server import ModelServer, fail, hang, say
from tests.support.remote_agents import REMOTES, RemoteAgent
from tests.support.waiting import wait_until
from turnlane.core.messages import text_of
from turnlane.engines.tools.outcomes import UNKNOWN_OUTCOME

pytestmark = pytest.mark.slow

SHOP = Path(__file__).parents[1] / "contract/agents/shop.py"


@pytest.fixture(params=REMOTES)
def agent(request):
    return request.param


@pytest.fixture
def order():
    return unique("order")


@pytest.fixture(scope="module")
def server():
    with ModelServer() as running:
        yield running


@pytest.fixture(scope="module")
def remotes(server):
    with ExitStack() as running:
        yield {name: running.enter_context(RemoteAgent(name, server.url, own_tools=True)) for name in REMOTES}


@pytest.fixture(scope="module")
def api(make_module_stack, remotes):
    table = '[agents.{}]\nengine = "ag-ui"\nurl = "{}"\nmax_attempts = 20'
    tables = [table.format(name, each.url) for name, each in remotes.items()]
    stack = make_module_stack(
        "\n".join(tables), {"shop.py": SHOP.read_text()}, env={"TURNLANE_LEASE_SECONDS": 5}
    )
    for remote in remotes.values():
        remote.set_up(stack.folder)
    for remote in remotes.values():
        remote.wait_until_ready()
    return Api(stack)


def results(messages):
    """Strands gives a result as JSON."""
    return [text_of(message).strip('"') for message in messages if message["role"] == "tool"]


def statuses(api, order):
    return [each["status"] for each in ok(api.http.get("/v1/calls", params={"session_id": order}))["data"]]


def test_its_call_is_in_the_transcript_and_in_its_next_run(api, server, agent, order):
    server.on(order, call(order), say("Do", "ne."))
    assert api.chat(order, order, agent=agent) == "Done."
    stored = [row["message"] for row in api.rows(order)]
    assert (len(stored), results(stored), statuses(api, order)) == (4, [f"refunded {order}"], ["succeeded"])
    api.chat(order, again := f"{order} again")
    [request] = server.requests_for(again)
    assert [each["role"] for each in request.messages] == [
        "system",
        "user",
        "assistant",
        "tool",
        "assistant",
        "user",
    ]


def test_a_run_that_reports_no_usage_counts_against_a_budget_at_an_estimate(api, server, order):
    server.on(asked := order.ljust(4000, "."), say("word " * 80))
    usage = api.run(order, asked, agent="remote-pydantic-ai")["usage"]
    assert (usage["input_tokens"], usage["output_tokens"]) == (1004, 104)
    api.stack.sql("UPDATE tenants SET budget = 99")
    assert ok(api.http.get("/v1/usage/budget"))["estimated"] >= (1004 * 5 + 104 * 25) / 1e6
    api.stack.sql("UPDATE tenants SET budget = NULL")


def test_after_a_failure_it_is_given_its_finished_call(api, server, agent, order):
    server.on(order, call(order), fail(400), say("Done."))
    turn = api.run(order, order, agent=agent)
    assert (turn["output_text"], turn["last_error"]["code"], runs(api, order)) == ("Done.", "remote_error", 1)
    assert results(server.requests_for(order)[-1].messages) == [f"refunded {order}"]


def test_its_call_finishes_after_a_cancel(api, server, agent, order):
    server.on(order, call(order, "wire"), hang())
    turn = api.submit(order, order, agent=agent)
    wait_until(lambda: runs(api, order, "hold") and statuses(api, order))
    assert api.cancel(turn)["status"] == "cancelled"
    api.open_gate(f"release {order}")
    wait_until(lambda: statuses(api, order) == ["succeeded"])


def test_a_replay_does_not_reach_it_unless_asked_to(api, server, agent, order):
    recorded = {"messages": [{"role": "user", "content": order}, {"role": "assistant", "content": "Done."}]}
    server.on(order, call(order), say("Done."))
    [refused] = replayed(api.http, recorded, agent=agent)
    assert (refused["error"]["code"], server.requests_for(order)) == ("tool_not_replayable", [])
    [live] = replayed(api.http, recorded, agent=agent, tools="live")
    assert (live["reply"], runs(api, order)) == ("Done.", 1)


@pytest.mark.parametrize("approve", [True, False])
def test_its_request_for_approval_is_an_approval(api, server, order, approve):
    def model(request):
        is_asked = request.messages[-1]["role"] == "user" and (
            "approved" in request.text or request.text == order
        )
        (call(order, "close_account") if is_asked else say("Noted."))(request)

    server.script(*[model] * (4 if approve else 3))
    [approval] = api.run(order, order, agent="remote-pydantic-ai")["approvals"]
    assert (approval["tool"], runs(api, order)) == ("close_account", 0)
    decided = ok(api.http.post(f"/v1/approvals/{approval['id']}/decision", json={"approve": approve}))
    assert api.wait({"id": decided["decision_turn_id"]})["output_text"] == "Noted."
    assert runs(api, order) == approve


@pytest.fixture(scope="module", params=["remote", "worker"])
def killed(request, api, server, remotes):
    """One kill -9 catches a turn before, within and after a tool of each agent."""
    orders = {(when, agent): unique(when) for agent in REMOTES for when in ("before", "within", "after")}
    turns = {}
    for (when, agent), order in orders.items():
        script = {
            "before": [hang(), call(order)],
            "within": [call(order, "wire")],
            "after": [call(order), hang()],
        }
        server.on(order, *script[when], say("Done."))
        turns[order] = api.submit(order, order, agent=agent)
    for (when, _), order in orders.items():
        server.wait_for_requests(1 + (when == "after"), text=order)
        wanted = {"before": [], "within": ["running"], "after": ["succeeded"]}[when]
        wait_until(lambda order=order, wanted=wanted: statuses(api, order) == wanted)
        wait_until(lambda order=order, when=when: when != "within" or runs(api, order, "hold"))
    if request.param == "worker":
        api.stack.workers[-1].kill()
        api.stack.start_worker()
    else:
        for remote in remotes.values():
            remote.process.kill()
            remote.start()
    ended = {key: (order, api.wait(turns[order])) for key, order in orders.items()}
    for order in orders.values():
        api.open_gate(f"release {order}")
    return ended


@pytest.mark.parametrize("when", ["before", "after"])
def test_a_kill_outside_its_tool_pays_once(api, server, killed, agent, when):
    order, turn = killed[when, agent]
    assert (results(turn["output"]), turn["output_text"], runs(api, order)) == (
        [f"refunded {order}"],
        "Done.",
        1,
    )
    assert results(server.requests_for(order)[-1].messages) == [f"refunded {order}"]


def test_a_kill_within_its_tool_leaves_the_call_unknown(api, server, killed, agent):
    order, turn = killed["within", agent]
    assert (results(turn["output"]), statuses(api, order)) == ([UNKNOWN_OUTCOME], ["unknown"])
    assert (results(server.requests_for(order)[-1].messages), runs(api, order, "hold")) == (
        [UNKNOWN_OUTCOME],
        1,
    )

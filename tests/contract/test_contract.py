"""What every engine that can call tools must do, with the real frameworks and a scripted model server."""

import subprocess
import sys
import threading

import pytest

from tests.contract.orders import call, call_again, reported, results, retry, runs, steps, tokens
from tests.replay.installation import replayed
from tests.support.api import ok, shown, unique
from tests.support.model_server import calls, fail, hang, say
from tests.support.remote_agents import REMOTES
from tests.support.waiting import wait_until
from turnlane.core.messages import text_of
from turnlane.engines.tools.outcomes import UNKNOWN_OUTCOME

pytestmark = pytest.mark.slow

IMAGE = (
    "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptV"
    "AAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="
)
BUSY = {"Retry-After": "0"}


def stored(api, order):
    return [(row["message"]["role"], text_of(row["message"])) for row in api.rows(order)]


def one_refund(order):
    return [("user", order), ("assistant", ""), ("tool", f"refunded {order}"), ("assistant", "Done.")]


def test_a_call_is_in_the_stream_the_history_and_the_steps(api, server, engine, order):
    go_on = threading.Event()
    server.on(order, call(order), say(go_on, "Do", "ne."))
    turn = api.submit(order, order, agent=engine)
    with api.events(turn) as events:
        seen = []
        for event in events:
            seen.append(event)
            if event.kind == "tool_result":
                go_on.set()

    asked, answered = (event.data for event in seen if event.kind.startswith("tool"))
    assert (asked["name"], order in asked["arguments"]) == ("refund", True)
    assert answered == {"id": asked["id"], "content": f"refunded {order}"}
    assert (shown(seen), stored(api, order), runs(api, order)) == ("Done.", one_refund(order), 1)
    assert [(step["kind"], step["status"], step["agent"]) for step in steps(api, turn, "model", "tool")] == [
        (kind, "completed", engine) for kind in ("model", "tool", "model")
    ]
    done = seen[-1].data
    assert tokens(done) == reported(engine, 30)
    if engine in REMOTES:
        return
    counts = {"input": 20, "output": 10, "total": 30, "cached": 8, "reasoning": 4}
    assert done["usage"] == {f"{name}_tokens": count for name, count in counts.items()}
    assert done["cost"] == pytest.approx((12 * 2.5 + 8 * 1.25 + 10 * 10) / 1e6)


def test_text_is_streamed_before_the_turn_ends(api, server, engine, order):
    go_on = threading.Event()
    # These two get a model's message whole.
    pieces = ("One, ", "two.") if engine in ("dedalus", "python") else ("One, ", go_on, "two.")
    server.on(order, say(*pieces))
    with api.events(api.submit(order, order, agent=engine)) as events:
        seen = [event for event in events if event.kind != "delta" or not go_on.set()]
    assert shown(seen) == seen[-1].data["output_text"] == "One, two."


@pytest.mark.parametrize("status", [429, 503])
def test_a_failure_after_a_tool_is_retried_and_the_tool_is_not(api, server, engine, order, status):
    server.on(order, call(order), fail(status, headers=BUSY), say("Done."))
    turn = api.run(order, order, agent=engine)
    assert (turn["attempts"], stored(api, order), runs(api, order)) == (2, one_refund(order), 1)
    code = "rate_limited" if status == 429 else "provider_unavailable"
    assert turn["last_error"]["code"] == ("remote_error" if engine in REMOTES else code)
    assert tokens(turn) == reported(engine, 30)
    assert results(server.requests_for(order)[-1].messages) == [f"refunded {order}"]


def giving_up(engine):
    """An agent that a 401 fails. A remote agent's error does not say whether another attempt can help."""
    return f"once-{engine}" if engine in REMOTES else engine


def test_a_retry_of_a_failed_turn_goes_on_from_its_tool(api, server, engine, order):
    server.on(order, call(order), fail(401), say("Done."))
    failed = api.run(order, order, agent=giving_up(engine))
    assert (failed["status"], tokens(failed)) == ("failed", reported(engine, 15))
    assert results(failed["output"]) == [f"refunded {order}"]
    assert tokens(retry(api, failed)) == reported(engine, 15)
    assert (stored(api, order), runs(api, order)) == (one_refund(order), 1)


def test_a_retry_after_other_turns_gets_the_saved_result(api, server, engine, order):
    server.on(
        order, call(order), fail(401), *[call_again(engine, order)] * (engine != "python"), say("Done.")
    )
    failed = api.run(order, order, agent=giving_up(engine))
    api.chat(order, "Any news?")
    assert results(retry(api, failed)["output"]) == [f"refunded {order}"]
    assert runs(api, order) == 1


def test_a_cancel_closes_the_request_and_keeps_the_tool(api, server, engine, order):
    server.on(order, call(order), hang(), say("Done."))
    turn = api.submit(order, order, agent=engine)
    request = server.wait_for_requests(2, text=order)[-1]
    assert results(api.cancel(turn)["output"]) == [f"refunded {order}"]
    assert request.closed.wait(60)
    retry(api, turn)
    assert (stored(api, order), runs(api, order)) == (one_refund(order), 1)


def test_a_retry_waits_for_a_call_that_outlived_a_cancel(api, server, engine, order):
    server.on(order, call(order, "hold"), say("Done."))
    turn = api.submit(order, order, agent=engine)
    wait_until(lambda: runs(api, order, "hold"))
    api.cancel(turn)
    again = ok(api.http.post(f"/v1/turns/{turn['id']}/retry"))
    api.until(again, status="running")
    api.open_gate(f"release {order}")
    assert (api.wait(again)["output_text"], runs(api, order, "hold")) == ("Done.", 1)
    assert api.texts(order)[2:] == [f"held {order}", "Done."]


def test_equal_calls_in_a_row_each_run(api, server, engine, order):
    server.on(order, call(order), call_again(engine, order), fail(503, headers=BUSY), say("Done."))
    assert results(api.run(order, order, agent=engine)["output"]) == [f"refunded {order}"] * 2
    assert runs(api, order) == 2


def test_a_tools_exception_is_its_result_and_it_is_not_run_again(api, server, engine, order):
    server.on(order, call(order, "crash"), fail(503, headers=BUSY), say("Sorry."))
    turn = api.run(order, order, agent=engine)
    assert (turn["output_text"], runs(api, order, "crash")) == ("Sorry.", 1)
    assert results(turn["output"]) == results(server.requests_for(order)[-1].messages)
    assert [step["status"] for step in steps(api, turn, "tool")] == ["failed"]


def test_a_replay_gets_the_recorded_result_and_runs_nothing(api, server, engine, order):
    server.on(order, call(order), say("Done."), call(order), say("Done."))
    api.chat(order, order, agent=engine)
    messages = [row["message"] for row in api.rows(order)]
    messages[2]["content"] = "as recorded"
    [result] = replayed(api.http, {"messages": messages}, agent=engine)
    assert (result["status"], runs(api, order)) == ("completed", 1)
    assert results(server.requests_for(order)[-1].messages) == ["as recorded"]


def test_a_handoff_either_way_carries_the_history_and_runs_nothing_again(api, server, engine, order):
    other = f"{order}-2"
    server.on(order, call(order), say("Done."))
    server.on(other, calls(("refund", {"order": other}, "call_2")), say("Done."))
    api.chat(order, order, agent="first")
    api.chat(order, other, agent=engine, handoff=True)
    api.chat(order, f"{order}-3", agent="first", handoff=True)

    instructions, *history = server.requests_for(other)[0].messages
    assert (instructions["role"], text_of(instructions)) == ("system", "You work in a shop.")
    assert [(each["role"], text_of(each)) for each in history] == [*one_refund(order), ("user", other)]
    assert results(server.requests_for(f"{order}-3")[0].messages) == [
        f"refunded {order}",
        f"refunded {other}",
    ]
    assert (runs(api, order), runs(api, other)) == (1, 1)


def test_a_sessions_instructions_and_an_image_reach_the_model(api, server, engine, order):
    api.patch(order, instructions=f"Mind {order}.")
    content = [{"type": "text", "text": "What is this?"}, {"type": "image_url", "image_url": {"url": IMAGE}}]
    api.chat(order, [{"role": "user", "content": content}], agent=engine)
    api.chat(order, order)
    # Strands puts a run's context in the user's last message.
    messages = next(each.messages for each in server.requests if text_of(each.messages[-1]).endswith(order))
    told = [each for each in messages if each["role"] == "system" or engine == "remote-strands"]
    assert any(f"Mind {order}." in text_of(each) for each in told)
    assert messages[-3]["content"][1]["image_url"]["url"] == IMAGE


_IN_HARNESS = """
import sys
from turnlane.sdk import AgentHarness

for engine in sys.argv[1:]:
    print(AgentHarness(engine, config="turnlane.toml").chat("s", f"harness {engine}"))
"""


@pytest.fixture(scope="module")
def harness_replies(api, server, engines):
    for order in (f"harness {engine}" for engine in engines):
        server.on(order, call(order), fail(503, headers=BUSY), say("Done."))
    command = [sys.executable, "-c", _IN_HARNESS, *engines]
    printed = subprocess.check_output(command, cwd=api.stack.folder, env=api.stack.env, text=True)
    return dict(zip(engines, printed.splitlines(), strict=True))


def test_the_harness_runs_a_tool_once_too(api, engine, harness_replies):
    assert (harness_replies[engine], runs(api, f"harness {engine}")) == ("Done.", 1)


@pytest.fixture(scope="module")
def outlived(api, server, engines):
    """Each engine's tool goes on through two deadlines."""
    turns = {}
    for engine in engines:
        server.on(order := f"slow {engine}", call(order, "hold"), say("Done."))
        turns[engine] = api.submit(order, order, agent=f"hasty-{engine}")
    for engine, turn in turns.items():
        wait_until(lambda turn=turn: api.get(turn)["attempts"] >= 3)
        api.open_gate(f"release slow {engine}")
    return turns


def test_a_call_that_outlives_the_deadline_is_not_started_again(api, engine, outlived):
    turn = api.wait(outlived[engine])
    assert (results(turn["output"]), turn["output_text"]) == ([f"held slow {engine}"], "Done.")
    assert runs(api, f"slow {engine}", "hold") == 1


@pytest.fixture(scope="module")
def killed(api, server, engines):
    """One kill -9 catches three turns of every engine."""
    turns = {}
    for engine in engines:
        after, between, within = (f"{when} {engine}" for when in ("after", "between", "within"))
        server.on(after, call(after), hang(), say("Done."))
        server.on(between, call(between, "refund", "hold"), say("Done."))
        server.on(within, call(within, "wire"), call_again(engine, within, "wire"), say("Done."))
        turns |= {order: api.submit(order, order, agent=engine) for order in (after, between, within)}
    for order, turn in turns.items():
        if order.startswith("after"):
            server.wait_for_requests(2, text=order)
        else:
            wait_until(lambda order=order: runs(api, order, "hold"))
        if order.startswith("between"):
            wait_until(lambda turn=turn: any(step["finished_at"] for step in steps(api, turn, "tool")))
    api.stack.workers[-1].kill()
    for order in turns:
        api.open_gate(f"release {order}")
    api.stack.start_worker()
    return {order: api.wait(turn) for order, turn in turns.items()}


def test_a_kill_after_a_saved_tool_does_not_run_it_again(api, engine, killed):
    order = f"after {engine}"
    assert (stored(api, order), runs(api, order), killed[order]["attempts"]) == (one_refund(order), 1, 2)


def test_a_kill_between_two_parallel_calls_runs_only_the_unfinished_one(api, server, engine, killed):
    order = f"between {engine}"
    assert results(killed[order]["output"]) == [f"refunded {order}", f"held {order}"]
    assert (runs(api, order), runs(api, order, "hold"), len(server.requests_for(order))) == (1, 2, 2)
    held = [step["status"] for step in steps(api, killed[order], "tool") if step["name"] == "hold"]
    assert held == ["interrupted", "completed"]


def test_a_kill_within_an_at_most_once_tool_leaves_its_outcome_unknown(api, engine, killed):
    order = f"within {engine}"
    assert (results(killed[order]["output"]), runs(api, order, "hold")) == ([UNKNOWN_OUTCOME] * 2, 1)


def test_a_regeneration_does_not_make_a_finished_call_again(api, server, engine, order):
    server.on(order, call(order), say("Paid."), call(order), say("Done."))
    first = api.run(order, order, agent=engine)
    api.run(order, None, replaces=first["id"])
    assert (stored(api, order), runs(api, order)) == (one_refund(order), 1)


def test_model_calls_and_tools_are_spans_of_the_turns_trace(api, server, collector, engine, order):
    server.on(order, call(order), say("Done."))
    # The python agent makes each model call within a step of its own.
    spans = collector.trace_of(api.run(unique(), order, agent=engine), 8 if engine == "python" else 6)

    agent, model, *rest = (span for span in spans if "gen_ai.operation.name" in span.attributes)
    # A remote run's span begins before its model is known.
    chat = "chat ag-ui" if engine in REMOTES else "chat gpt-4o"
    assert (agent.name, model.name) == (f"invoke_agent {engine}", chat)
    assert [span.name for span in rest] == ["execute_tool refund", chat]
    assert rest[0].parent == agent.id
    assert not any(order.encode() in span.raw for span in spans)
    if engine in REMOTES:
        return
    assert model.attributes["gen_ai.usage.output_tokens"] > 0
    provider = engine if engine in ("python", "dedalus") else "openai"
    assert model.attributes["gen_ai.provider.name"] == provider

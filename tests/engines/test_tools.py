import asyncio
import datetime
import threading
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel

from tests.engines.attempts import Recorder, assistant, calling, exchanges, model, result, user
from tests.support.model_server import calls, fail, say
from tests.support.waiting import wait_until
from turnlane.sdk import TurnContext

PICK = {"type": "function", "function": {"name": "pick", "parameters": {"type": "object"}}}


class Address(BaseModel):
    city: str


@pytest.fixture
def ran():
    return []


@pytest.fixture
def refund(ran):
    def refund(order: int = 0):
        ran.append(order)
        return f"refunded {order}"

    return refund


def results(messages):
    return [message["content"] for message in messages if message["role"] == "tool"]


def test_a_signature_gives_the_schema_and_typed_arguments(server, engine):
    async def ship(
        to: Address,
        day: Annotated[datetime.date, "When it leaves"],
        turn: "TurnContext",
        schema: Literal["air", "sea"] = "sea",
    ):
        """Send a parcel."""
        turn.state["shipped"] = True
        return {"city": to.city, "year": day.year, "by": schema, "key": turn.root_id}

    server.script(calls(("ship", {"to": {"city": "上海"}, "day": "2030-01-02"}), text="Wait."), say("Sent."))
    hooks = Recorder()
    done = model(server, engine, tools=[ship], params={"tool_choice": "required"}).run(hooks=hooks)

    first, second = server.requests
    function = first.body["tools"][0]["function"]
    assert (function["name"], function["description"]) == ("ship", "Send a parcel.")
    assert list(function["parameters"]["properties"]) == ["to", "day", "schema"]
    assert function["parameters"]["properties"]["day"]["description"] == "When it leaves"
    assert function["parameters"]["required"] == ["to", "day"]
    assert results(done.output) == ['{"city":"上海","year":2030,"by":"sea","key":"turn_1"}']
    assert [user("hi"), *done.output] == [*second.messages, assistant("Sent.")]
    assert ("tool_choice" in first.body, "tool_choice" in second.body) == (True, False)
    assert (hooks.saved, hooks.pieces, hooks.waits) == ([done.output[:2]], ["Sent."], 1)
    assert (done.state, hooks.tokens()) == ({"shipped": True}, 30)


def test_whatever_goes_wrong_in_a_call_becomes_its_result(server, engine, refund, ran):
    def leave():
        raise SystemExit("bye\0")

    server.script(calls(("leave", {}), ("refund", {"order": "x"}), ("refund", "{oops"), ("refnud", {})))
    left, mistyped, broken, unknown = results(model(server, engine, tools=[leave, refund]).run().output)
    assert left == "Error: SystemExit: bye\ufffd"
    assert "order should be a valid integer" in mistyped
    assert "Invalid JSON" in broken
    assert 'Did you mean "refund"' in unknown
    assert ran == []


def test_parallel_calls_run_together_and_each_is_saved_as_it_ends(server):
    hooks = Recorder()

    def slow():
        return wait_until(lambda: hooks.saved) and "slow"

    def fast():
        return "fast"

    server.script(calls(("slow", {}), ("fast", {})))
    model(server, tools=[slow, fast]).run(hooks=hooks)
    assert [results(saved) for saved in hooks.saved] == [["fast"], ["slow", "fast"]]


def test_more_calls_than_run_at_once_are_all_answered_in_order(server, refund):
    server.script(calls(*(("refund", {"order": n}, "same id") for n in range(40))))
    assert results(model(server, tools=[refund]).run().output) == [f"refunded {n}" for n in range(40)]


def test_a_later_attempt_runs_only_the_calls_that_have_no_result(server, engine, refund, ran):
    progress = [calling("a", "b", name="refund"), result("b", "earlier")]
    done = model(server, engine, tools=[refund]).run(progress=progress)
    assert done.output == [progress[0], result("a", "refunded 0"), progress[1], assistant("echo: hi")]
    assert (ran, len(server.requests), len(progress)) == ([0], 1, 2)


def test_an_overflow_after_a_call_does_not_repeat_it(server, engine, refund, ran):
    server.script(calls(("refund", {})), fail(400, "maximum context length is 10 tokens"))
    done = model(server, engine, tools=[refund]).run(history=exchanges(10))
    assert (ran, len(done.output)) == ([0], 3)


def test_a_model_that_never_stops_calling_meets_the_step_limit(server, engine, refund):
    server.default = calls(("refund", {}))
    assert model(server, engine, tools=[refund], max_steps=3).error().code == "max_steps_exceeded"
    assert len(server.requests) == 3


def test_a_failed_save_ends_the_attempt(server, engine, refund):
    class Replaced(Recorder):
        def save(self, step, progress):
            raise LookupError("the lease was lost")

    server.script(calls(("refund", {})))
    error = model(server, engine, tools=[refund]).error(hooks=Replaced())
    assert (type(error.__cause__), len(server.requests)) == (LookupError, 1)


@pytest.mark.parametrize("rule", [{"at_most_once": False}, {"max_seconds": 0.05}])
def test_a_cancel_stops_a_call_that_is_safe_to_repeat_or_overdue(server, engine, rule):
    started = threading.Event()

    async def wait():
        started.set()
        await asyncio.Event().wait()

    server.script(calls(("wait", {})))
    agent = model(server, engine, tools=[wait], tool_rules={"wait": rule})
    assert agent.cancelled_after(lambda: started.wait(30)).saved == []


def test_a_call_for_the_client_ends_the_turn_once_ours_have_run(server, engine, refund):
    server.script(calls(("pick", {}), ("refund", {"order": 7})))
    agent = model(server, engine, tools=[refund])
    done = agent.run(client_tools=[PICK])
    assert server.requests[0].body["tools"][1] == PICK
    assert done.output[1:] == [result("call_2", "refunded 7")]
    assert agent.run(client_tools=[PICK], progress=done.output).output == done.output

    agent.run([result("call_1", "red")], history=[user("hi"), *done.output])
    assert results(server.requests[1].messages) == ["refunded 7", "red"]


def test_a_client_tool_cannot_take_the_name_of_a_configured_one(server, refund):
    clash = {"type": "function", "function": {"name": "refund"}}
    assert model(server, tools=[refund]).error(client_tools=[clash]).code == "tool_name_conflict"


def test_a_replay_gets_recorded_results_and_runs_nothing(server, engine, refund, ran):
    recorded = [{"name": "refund", "arguments": '{ "order":7 }', "result": text} for text in ("1st", "2nd")]
    server.script(calls(("refund", {"order": 7}), ("refund", {"order": 8})), calls(("refund", {"order": 7})))
    first, missing, second = results(
        model(server, engine, tools=[refund]).run(recorded_tools=recorded).output
    )
    assert (first, second, ran) == ("1st", "2nd", [])
    assert missing.startswith("Error: this is a replay")

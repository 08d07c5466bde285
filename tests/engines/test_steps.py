"""`turn.step`, `turn.call_tool` and `turn.add_usage`, across the attempts of one turn."""

import asyncio
import datetime
import threading
from dataclasses import replace

import pytest

from tests.engines.attempts import Recorder, assistant, calling, exchanges, model, python, result
from tests.support.model_server import calls, fail
from turnlane.core.errors import EngineError
from turnlane.sdk import AgentHarness, ConfigError, RetryLater, TurnContext, TurnFailed


def twice(agent, **fields):
    """The result of a second attempt, after a first that failed."""
    hooks = Recorder()
    assert agent.error(hooks=hooks, **fields).retryable
    return agent.run(attempt=2, **hooks.left(), **fields)


def give_up_once(turn):
    if turn.attempt == 1:
        raise RetryLater(after=0)


def test_a_step_runs_once_and_gives_the_same_json_each_time():
    ran, seen = [], []

    def reply(turn):
        for n in range(2):
            seen.append(turn.step("count", lambda n=n: ran.append(n) or (n, datetime.date(2030, 1, 2))))
        seen.append(turn.step("nothing", lambda: ran.append("nothing")))
        give_up_once(turn)
        return "ok"

    twice(python(reply))
    assert (ran, seen) == ([0, 1, "nothing"], [[0, "2030-01-02"], [1, "2030-01-02"], None] * 2)


def test_a_step_that_raised_runs_again():
    def reply(turn):
        return turn.step("flaky", lambda: give_up_once(turn) or "second time")

    assert twice(python(reply)).output[0]["content"] == "second time"


def test_steps_within_a_saved_step_do_not_shift_the_numbers_of_later_ones():
    def reply(turn):
        turn.step("outer", lambda: turn.step("read", lambda: "inner"))
        give_up_once(turn)
        return turn.step("read", lambda: "own")

    assert twice(python(reply)).output[0]["content"] == "own"


def test_async_steps_that_start_together_keep_their_order():
    async def reply(turn):
        second_ended = asyncio.Event()

        async def first():
            await second_ended.wait()
            return f"a{turn.attempt}"

        async def second():
            second_ended.set()
            return f"b{turn.attempt}"

        texts = await asyncio.gather(turn.astep("same", first), turn.astep("same", second))
        give_up_once(turn)
        return "".join(texts)

    assert twice(python(reply)).output[0]["content"] == "a1b1"


def test_state_is_changed_once_by_a_step_and_once_by_the_code_around_it():
    def reply(turn):
        turn.state["log"] = [*turn.state["log"], "before"]
        turn.step("pay", lambda: (turn.state["log"].append("step"), turn.state.pop("due")))
        turn.state["log"].append("after")
        give_up_once(turn)
        return "ok"

    assert twice(python(reply), state={"log": [], "due": 5}).state == {"log": ["before", "step", "after"]}


def test_a_tools_state_outlasts_a_retry_of_the_model(server, engine):
    def count(turn: TurnContext):
        turn.state["count"] += 1

    server.script(calls(("count", {})), fail(503))
    assert twice(model(server, engine, tools=[count]), state={"count": 0}).state == {"count": 1}


def test_a_retry_does_not_undo_what_later_turns_did_to_the_state():
    def reply(turn):
        turn.step("open", lambda: turn.state.update(ticket="open", seen=True))
        give_up_once(turn)
        return "ok"

    agent, hooks = python(reply), Recorder()
    agent.error(hooks=hooks)
    steps = [replace(step, turn_id="the failed turn") for step in hooks.left()["steps"]]
    assert agent.run(attempt=2, steps=steps, state={"ticket": "closed"}).state == {
        "ticket": "closed",
        "seen": True,
    }


def test_a_called_tool_is_in_the_transcript_once_and_a_replay_answers_it():
    ran = []

    def look(order: int):
        return ran.append(order) or {"order": order}

    def reply(turn):
        text = turn.call_tool("look", order=7) + turn.step("own", lambda: ran.append("step") or "")
        give_up_once(turn)
        return f"{text} {[message['role'] for message in turn.messages]}"

    agent = python(reply, tools=[look])
    done = twice(agent)
    assert [message["role"] for message in done.output] == ["assistant", "tool", "assistant"]
    assert done.output[2]["content"] == "{\"order\":7} ['user', 'assistant', 'tool']"
    recorded = [{"name": "look", "arguments": '{"order": 7}', "result": "recorded"}]
    assert agent.run(attempt=2, recorded_tools=recorded).output[1]["content"] == "recorded"
    assert ran == [7, "step", "step"]


def test_an_agent_cannot_go_on_by_catching_a_failed_save():
    class Replaced(Recorder):
        def save(self, step, progress):
            raise LookupError

    ran = []

    def reply(turn):
        try:
            turn.step("pay", lambda: ran.append(1))
        except Exception:
            return "paid"

    assert (python(reply).error(hooks=Replaced()).code, ran) == ("attempt_interrupted", [])


def test_mistakes_with_steps_are_named():
    async def nap():
        await asyncio.sleep(0)

    async def blocking(turn):
        turn.step("nap", nap)

    assert python(blocking).error().code == "blocking_call"
    assert python(lambda turn: turn.step("lock", threading.Lock)).error().code == "invalid_step_result"
    assert "lambda" in python(lambda turn: turn.step("pay", "paid")).error().message
    with pytest.raises(ConfigError, match='Did you mean "nap"'):
        python(blocking, tools=[nap], tool_rules={"npa": {"at_most_once": True}})


@pytest.mark.parametrize(
    ("name", "prices", "cost"),
    [
        ("openai/gpt-4o", None, 0.6 * 2.5 + 0.4 * 1.25 + 10),
        ("my own model", None, None),
        ("gpt-4o", {"input": 1, "output": 2}, 3),
        ("gpt-4o", {"input": 1, "output": 2, "cached_input": 0}, 2.6),
    ],
)
def test_usage_is_priced_by_the_agent_or_else_by_the_model(name, prices, cost):
    hooks = Recorder()
    python(lambda turn: turn.add_usage(name, 10**6, 10**6, 400_000) or "ok", prices=prices).run(hooks=hooks)
    assert hooks.models[0].cost == pytest.approx(cost)


def test_the_harness_keeps_what_a_failed_turns_tool_did():
    def pay(turn: TurnContext):
        turn.state["paid"] = True

    def reply(turn):
        if turn.text == "pay":
            turn.state["unsaved"] = True
            turn.call_tool("pay")
            raise ValueError
        return f"{turn.state} {len(turn.history)}"

    harness = AgentHarness(reply, tools=[pay])
    with pytest.raises(TurnFailed):
        harness.chat("s", "pay")
    assert harness.chat("s", "and?") == "{'paid': True} 3"


def test_the_harness_waits_for_a_step_that_outlives_the_deadline():
    ran, second_attempt = [], threading.Event()

    def reply(turn):
        if turn.attempt > 1:
            second_attempt.set()
        return turn.step("slow", lambda: ran.append(1) or (second_attempt.wait(60) and "done"))

    assert (AgentHarness(reply, timeout_seconds=0.3).chat("s", "go"), ran) == ("done", [1])


def test_a_sync_call_from_async_code_is_refused_before_it_stalls_the_shared_loop():
    async def reply(turn):
        return turn.call_tool("variable", name="HOME")

    agent, hooks = python(reply, mcp=[{"command": ["never-started"]}]), Recorder()
    deadline = threading.Timer(10, hooks.cancel)
    deadline.start()
    error = agent.error(hooks=hooks)
    deadline.cancel()
    assert error.code == "blocking_call"


def test_equal_calls_that_run_together_do_not_wait_for_each_other():
    first_began, both = threading.Event(), threading.Barrier(2, timeout=10)

    def wire():
        first_began.set()
        both.wait()
        return "sent"

    async def reply(turn):
        first = asyncio.ensure_future(turn.acall_tool("wire"))
        await asyncio.to_thread(first_began.wait)
        return await turn.acall_tool("wire") + await first

    hooks, waited = Recorder(), []
    hooks.wait_for_step = lambda step: waited.append(step) or step
    done = python(reply, tools=[wire], tool_rules={"wire": {"at_most_once": True}}).run(hooks=hooks)
    assert (done.output[-1]["content"], waited) == ("sentsent", [])


def test_asking_again_with_a_shorter_history_runs_no_step_again():
    ran, sizes = [], []

    def refund():
        ran.append("refund")

    def reply(turn):
        turn.step("note", lambda: ran.append("note"))
        turn.call_tool("refund")
        sizes.append(len(turn.history))
        if len(sizes) == 1:
            raise EngineError("Too long.", code="context_overflow")
        return "ok"

    python(reply, tools=[refund]).run(history=exchanges(20))
    assert (ran, len(sizes)) == (["note", "refund"], 2)


def test_a_retry_stores_no_result_apart_from_its_call():
    def look(at: int):
        return f"saw {at}"

    def reply(turn):
        return turn.call_tool("look", at=1) + turn.call_tool("look", at=2)

    resumed = [calling("a", arguments='{"at": 1}'), calling("b", arguments='{"at": 2}')]
    output = python(reply, tools=[look]).run(resumed=resumed).output
    assert output == [result("b", "saw 2"), assistant("saw 1saw 2")]

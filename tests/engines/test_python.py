import asyncio
import sys
import threading
from contextlib import closing
from types import SimpleNamespace

import pytest

from tests.engines.attempts import Recorder, Subject, assistant, calling, python, result, system, user
from turnlane.sdk import RetryLater, TurnContext


async def async_text(turn):
    await asyncio.sleep(0)
    return "one two"


def generator(turn):
    yield "one "
    yield "two"


async def async_generator(turn):
    yield "one "
    yield "two"


def generator_that_repeats_its_message(turn):
    yield from ("one ", "two", assistant("one two"))


@pytest.mark.parametrize(
    "function",
    [
        lambda turn: "one two",
        lambda turn: [assistant("one two")],
        lambda turn: assistant("one two"),
        async_text,
        generator,
        async_generator,
        generator_that_repeats_its_message,
        lambda turn: [*turn.messages, assistant("one two")],
        lambda turn: [*turn.history, *turn.input, assistant("one two")],
        lambda turn: [system("a framework's own"), *turn.messages[1:], assistant("one two")],
        lambda turn: turn.messages.append(assistant("one two")) or turn.messages,
    ],
)
def test_every_form_of_function_stores_only_its_reply(function):
    done = python(function, instructions="Be brief.").run(history=[user("q"), assistant("a")])
    assert done.output == [assistant("one two")]


def test_the_stream_ends_as_the_last_assistant_message():
    def reply(turn):
        yield from ("Looking.", calling("a"), result("a"), "Found ", "it.")

    hooks = Recorder()
    done = python(reply).run(hooks=hooks)
    assert done.output == [assistant("Looking."), calling("a"), result("a"), assistant("Found it.")]
    assert hooks.pieces == ["Found ", "it."]


def test_the_function_sees_its_turn():
    seen = []
    tools = [{"type": "function", "function": {"name": "pick"}}]
    python(lambda turn: seen.append(turn) or "", instructions="agent's").run(
        history=[user("q")], instructions="turn's", params={"seed": 1}, client_tools=tools, metadata={"a": 1}
    )
    [turn] = seen
    assert (turn.id, turn.root_id, turn.tenant, turn.scope, turn.text) == (
        "turn_2",
        "turn_1",
        "acme",
        "bot",
        "hi",
    )
    assert turn.messages == [system("turn's"), user("q"), user("hi")]
    assert (turn.params, list(turn.tools), turn.metadata) == ({"seed": 1}, tools, {"a": 1})
    with pytest.raises(TypeError):
        turn.params["seed"] = 2


def test_a_test_can_build_a_turn():
    turn = TurnContext(text="hi", history=[user("q")])
    assert (turn.messages, turn.state, turn.cancelled) == ([user("q"), user("hi")], {}, False)


def test_an_agent_cannot_change_what_it_was_given():
    def vandal(turn):
        turn.history[0]["content"] = turn.input[0]["content"] = "changed"
        turn.history[1]["tool_calls"][0]["id"] = "changed"
        turn.history.clear()
        turn.state["list"].append(2)
        return "done"

    history, new, state = [user("q"), calling("a"), result("a")], [user("hi")], {"list": [1]}
    done = python(vandal).run(new, history=history, state=state)
    assert (history, new, state) == ([user("q"), calling("a"), result("a")], [user("hi")], {"list": [1]})
    assert done.state == {"list": [1, 2]}


def test_text_that_postgresql_refuses_is_replaced():
    def reply(turn):
        turn.state["k"] = "\0"
        yield "a\0\ud800"

    hooks = Recorder()
    done = python(reply).run(hooks=hooks)
    assert (done.output, done.state) == ([assistant("a\ufffd\ufffd")], {"k": "\ufffd"})
    assert hooks.pieces == ["a\ufffd\ufffd"]


@pytest.mark.parametrize("reply", [None, 7, ["text"], [{"role": "robot"}], [assistant("a") | {"x": {1}}]])
def test_a_reply_that_cannot_be_stored_fails_the_turn(reply):
    error = python(lambda turn: reply).error()
    assert (error.code, error.retryable) == ("invalid_reply", False)


@pytest.mark.parametrize("state", [{"a": float("nan")}, {"a": object()}, {1: 1}, []])
def test_state_that_cannot_be_stored_fails_the_turn(state):
    assert python(lambda turn: setattr(turn, "state", state) or "hi").error().code == "invalid_state"


def with_status(status):
    error = RuntimeError("no")
    error.status_code, error.response = status, SimpleNamespace(headers={"retry-after": "7"})
    return error


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize(
    ("raised", "retryable", "after"),
    [
        (RetryLater(), True, None),
        (RetryLater(after=3), True, 3),
        (RetryLater(after=float("nan")), True, None),
        (with_status(429), True, 7),
        (with_status(503), True, 7),
        (with_status(400), False, None),
        (ValueError("no"), False, None),
        (SystemExit(1), False, None),
        (KeyboardInterrupt(), False, None),
        (asyncio.CancelledError(), False, None),
    ],
)
def test_any_exception_becomes_an_engine_error(raised, retryable, after, is_async):
    def fail(turn):
        raise raised

    async def fail_async(turn):
        raise raised

    error = python(fail_async if is_async else fail).error()
    assert (error.retryable, error.retry_after, error.__cause__) == (retryable, after, raised)


def test_an_exit_in_a_subtask_does_not_stop_other_async_agents():
    async def leave():
        sys.exit()

    async def reply(turn):
        await asyncio.gather(leave())

    assert "SystemExit" in python(reply).error().message
    assert python(async_text).run().output == [assistant("one two")]


@pytest.mark.parametrize("form", ["coroutine", "generator", "async generator"])
def test_a_cancel_stops_the_function(form):
    started, stopped = threading.Event(), threading.Event()

    async def coroutine(turn):
        started.set()
        try:
            await asyncio.Event().wait()
        finally:
            stopped.set()

    def endless(turn):
        try:
            while True:
                yield ""
                started.set()
        finally:
            stopped.set()

    async def endless_async(turn):
        with closing(endless(turn)) as pieces:
            for piece in pieces:
                yield piece

    function = {"coroutine": coroutine, "generator": endless, "async generator": endless_async}[form]
    python(function).cancelled_after(lambda: started.wait(30))
    assert stopped.wait(30)


def test_a_fallback_function_sees_and_keeps_the_tool_calls_made_so_far():
    progress = [calling("a"), result("a", "refunded")]
    done = python(lambda turn: turn.messages[-1]["content"]).run(progress=progress)
    assert done.output == [*progress, assistant("refunded")]


@pytest.mark.parametrize(
    ("engine", "earlier", "text", "reply"),
    [
        ("rules", [], "我叫 李明 我叫王五", "你好 李明！我已记住你。"),
        ("rules", [], "我住在上海", "好的，你住在上海。"),
        ("rules", ["我叫李明", "我叫王五"], "我住哪？", "李明，你刚才提到居住信息了吗？"),
        ("rules", ["我叫李明"], "你还记得我吗？", "李明，我在听，请继续说。"),
        ("rules", [], "你还记得我吗？", "请告诉我你的名字或你住在哪里，我才能记住。"),
        ("rules-en", [], "Hi, My name is Ada.", "Hello Ada! I will remember you."),
        ("rules-en", [], "i live in Oslo", "Got it, you live in Oslo."),
        ("rules-en", ["my name is Ada"], "Where do I live?", "Ada, did you just mention where you live?"),
        ("rules-en", ["my name is Ada"], "Remember me?", "Ada, I am listening. Please go on."),
    ],
)
def test_the_rules_engines_follow_their_table(engine, earlier, text, reply):
    history = [message for said in earlier for message in (user(said), assistant("ok"))]
    assert Subject(engine).run(text, history=history).output == [assistant(reply)]
    assert Subject(engine).run([*history, user(text)]).output == [assistant(reply)]

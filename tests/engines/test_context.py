import copy
import re
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.engines.attempts import (
    Recorder,
    assistant,
    calling,
    exchanges,
    model,
    python,
    result,
    system,
    user,
)
from tests.support.model_server import fail, hang, say
from turnlane.engines.prompt.window import estimate_tokens

ids = st.sampled_from("abc")
texts = st.text("x 字", max_size=40)
any_message = st.one_of(
    texts.map(user),
    texts.map(assistant),
    texts.map(system),
    ids.map(result),
    st.lists(ids, unique=True).map(lambda made: calling(*made)),
)
windows = st.fixed_dictionaries(
    {}, optional={"max_messages": st.integers(1, 12), "max_tokens": st.integers(1, 150)}
)


def watcher(**agent_settings):
    seen = []
    return python(lambda turn: seen.append(turn.messages) or "ok", **agent_settings), seen


def converse(agent, count, history=(), window_state=None):
    history = list(history)
    for _ in range(count):
        new = user(f"q{len(history) // 2}")
        done = agent.run([new], history=history, window_state=window_state)
        history, window_state = [*history, new, *done.output], done.window_state
    return history, window_state


def assert_valid(messages):
    waiting = set()
    for message in messages:
        if message["role"] == "tool":
            waiting.remove(message["tool_call_id"])
            continue
        assert not waiting
        assert message.get("tool_calls") != []
        waiting = {call["id"] for call in message.get("tool_calls", ())}
        assert waiting or message["content"] is not None
    assert not waiting


@settings(max_examples=300, derandomize=True, deadline=None)
@given(
    st.lists(any_message, max_size=20),
    st.lists(st.tuples(st.lists(any_message, min_size=1, max_size=4), windows), min_size=1, max_size=3),
)
def test_any_history_in_any_window_is_a_valid_sequence_and_stays_as_stored(history, turns):
    memory = None
    for new, window in turns:
        agent, seen = watcher(context=window, instructions="rules")
        before = copy.deepcopy((history, new))
        memory = agent.run(new, history=history, window_state=memory).window_state
        assert_valid(seen[0])
        assert (history, new) == before
        assert seen[0][0] == system("rules")
        assert all(message in seen[0] for message in new if message["role"] == "user")
        if history and history[0]["role"] == "system":
            assert seen[0][1] == history[0]
        if new[0]["role"] == "user" and len(new) == 1:
            assert sum(message["role"] != "system" for message in seen[0]) <= window.get("max_messages", 99)
        history = history + new


def test_a_result_keeps_its_call_however_small_the_window():
    agent, seen = watcher(context={"max_messages": 1})
    agent.run([result("b")], history=[*exchanges(3), user("q"), calling("a", "b"), result("a")])
    assert seen == [[calling("a", "b"), result("a"), result("b")]]


def test_the_window_moves_in_steps_so_its_beginning_stays():
    agent, seen = watcher(context={"max_messages": 40})
    converse(agent, 100)
    assert all(19 <= len(messages) <= 40 and messages[0]["role"] == "user" for messages in seen[10:])
    assert sum(later[: len(earlier)] != earlier for earlier, later in pairwise(seen)) <= 8


def test_a_small_window_still_holds_the_last_exchange():
    agent, seen = watcher(context={"max_messages": 4})
    converse(agent, 6)
    assert [len(messages) for messages in seen] == [1, 3, 3, 3, 3, 3]


def test_max_tokens_counts_the_instructions_too():
    agent, seen = watcher(context={"max_tokens": 200}, instructions="word " * 80)
    converse(agent, 40)
    assert 180 < max(sum(map(estimate_tokens, messages)) for messages in seen) <= 200


@pytest.mark.parametrize(
    ("context", "most"), [({"max_messages": 100}, 61), ({"max_messages": 3}, 3), ({}, 61)]
)
def test_changed_settings_apply_at_the_next_turn(context, most):
    history, memory = converse(watcher(context={"max_messages": 10})[0], 30)
    agent, seen = watcher(context=context)
    agent.run(history=history, window_state=memory)
    assert len(seen[0]) == most


@pytest.mark.parametrize("change", [{"start": 999}, {"start": "1"}, {"version": 2}, {"summary": None}])
def test_memory_that_does_not_fit_the_history_is_rebuilt(change):
    agent, seen = watcher(context={"max_messages": 10})
    memory = agent.run(history=exchanges(30)).window_state
    assert agent.run(history=exchanges(30), window_state=memory | change).window_state == memory
    assert seen[0] == seen[1]


def test_a_turn_reads_no_more_of_a_long_history_than_its_window():
    class Counted(list):
        reads = 0

        def __getitem__(self, index):
            found = super().__getitem__(index)
            self.reads += len(found) if isinstance(index, slice) else 1
            return found

        def __iter__(self):
            return (self[index] for index in range(len(self)))

    history = Counted(exchanges(10_000))
    watcher(context={"max_messages": 20})[0].run(history=history)
    python(lambda turn: "no window, and the history is not read").run(history=history)
    assert history.reads < 100


def summarized(summarize, **context):
    others = {"brief": {"engine": "python", "target": summarize} if callable(summarize) else summarize}
    return watcher(context={"max_messages": 10, "summarize_with": "brief", **context}, others=others)


def questions(turn):
    return " ".join(re.findall(r"q\d+", turn.text))


def test_each_message_is_summarised_once_and_none_is_skipped():
    asked = []
    agent, seen = summarized(lambda turn: asked.append(turn.text) or questions(turn))
    converse(agent, 30)
    assert len(asked) < 10
    assert " ".join(asked).count("user: q0\n") == 1
    for count, messages in enumerate(seen, 1):
        assert re.findall(r"q\d+", str(messages)) == [f"q{n}" for n in range(count)]


def test_a_retry_does_not_pay_for_the_summary_again_nor_is_it_streamed(server):
    agent, _ = summarized({"engine": "openai", "model": "m", "base_url": server.url})
    hooks = Recorder()
    first, second = (agent.run(history=exchanges(10), hooks=hooks, attempt=n) for n in (1, 2))
    assert (len(server.requests), hooks.pieces, hooks.tokens()) == (1, [], 15)
    assert first.window_state == second.window_state


@pytest.mark.parametrize("trouble", [fail(503), fail(401), say(), hang()])
def test_a_failed_summary_costs_no_reply_and_is_made_up_later(server, trouble):
    server.script(trouble)
    agent, seen = summarized({"engine": "openai", "model": "m", "base_url": server.url, "timeout_seconds": 2})
    converse(agent, 2, exchanges(10))
    assert ["q0" in str(messages) for messages in seen] == [False, True]


@pytest.mark.slow
def test_a_silent_summariser_has_its_connection_closed(server):
    server.script(hang())
    agent, _ = summarized({"engine": "openai", "model": "m", "base_url": server.url, "timeout_seconds": 1})
    converse(agent, 1, exchanges(10))
    assert server.requests[0].closed.wait(30)


def test_a_long_imported_history_is_summarised_over_several_turns():
    asked = []
    agent, _ = summarized(lambda turn: asked.append(turn.text) or "so far")
    history, memory = converse(agent, 1, exchanges(10_000))
    assert (len(asked), memory["summarized"] < memory["start"]) == (4, True)
    _, memory = converse(agent, 1, history, memory)
    assert memory["summarized"] == memory["start"]


def test_a_reducer_filters_and_adds_but_cannot_break_the_sequence():
    async def reducer(history, turn):
        return [system(f"memory for {turn.text}"), *(m for m in history if m["role"] != "tool")]

    agent, seen = watcher(context={"reducer": reducer}, instructions="rules")
    agent.run(history=[system("stored"), user("q"), calling("a"), result("a")])
    assert seen[0][:4] == [system("rules"), system("stored"), system("memory for hi"), user("q")]
    assert_valid(seen[0])


def test_a_reducer_that_returns_no_messages_fails_the_turn():
    assert watcher(context={"reducer": lambda history: None})[0].error().code == "invalid_reducer_result"


@pytest.mark.parametrize(
    "overflow",
    [
        fail(400, {"error": {"message": "Too much.", "code": "context_length_exceeded"}}),
        fail(400, {"object": "error", "message": "This model's maximum context length is 99 tokens."}),
        fail(400, {"detail": "The prompt has 300 tokens, but the model takes at most 256."}),
        fail(500, "the request exceeds the available context size"),
        fail(413, b""),
    ],
)
def test_an_overflow_shrinks_the_window_and_later_turns_start_from_there(server, overflow):
    server.default = lambda request: (overflow if len(request.messages) > 30 else say("ok"))(request)
    converse(model(server, instructions="rules"), 2, exchanges(50))
    assert [len(request.messages) > 30 for request in server.requests] == [True, True, False, False]
    assert server.requests[-1].messages[0] == system("rules")


def test_an_input_that_overflows_by_itself_fails_for_good(server):
    server.default = fail(400, "prompt is too long")
    error = model(server).error(history=exchanges(20))
    assert (error.code, error.retryable) == ("context_overflow", False)
    assert server.requests[-1].messages == [user("hi")]

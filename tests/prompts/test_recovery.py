import json
import threading

import pytest

from tests.engines.attempts import (
    Recorder,
    Subject,
    assistant,
    calling,
    exchanges,
    model,
    python,
    result,
    system,
    user,
)
from tests.prompts.strict import Conversation, broken_rule, found, image, strict
from tests.support.model_server import calls, delta, events, fail, say
from turnlane.config.agents import OpenAIAgent
from turnlane.engines.fitting.recovery import MAX_REQUESTS_PER_ATTEMPT
from turnlane.runtime.retrying import Retry, after_failure

MESSY = [
    assistant("Welcome") | {"weight": 1},
    user("one"),
    {"role": "developer", "content": "Be kind."},
    user([{"type": "text", "text": "two"}]),
    assistant(" \n"),
    calling("a", arguments='{"at": "kett') | {"reasoning_content": "foreign"},
    result("a", ""),
    calling("a"),
    result("a"),
    user("three"),
]


@pytest.fixture
def looked():
    return []


@pytest.fixture
def look(looked):
    def look(at: str) -> str:
        """Look at something."""
        looked.append(at)
        return found(at)

    return look


def refusing(word, refusal):
    return lambda request: (refusal if word in json.dumps(request.messages) else say("ok"))(request)


def test_the_first_prompt_is_plain_and_loses_no_text(server, engine):
    done = model(server, engine, instructions="Rules.").run("four", history=MESSY)
    [request] = server.requests
    assert broken_rule(request.messages) is None and done.prompt_changes == []
    assert request.messages[0] == system("Rules.\n\nBe kind.")
    assert [user("one\n\ntwo"), user("three\n\nfour")] == [request.messages[3], request.messages[-1]]


def test_a_python_agent_sees_the_messages_as_they_are_stored():
    seen = []
    python(lambda turn: seen.append((turn.history, turn.messages)) or "ok").run(history=MESSY)
    assert seen == [(MESSY, [*MESSY, user("hi")])]


@pytest.mark.parametrize(
    ("trouble", "code", "gone"),
    [
        ([image("fine"), assistant("Nice."), image("dead")], "attachment_removed", "dead.png"),
        ([image("first"), image("second"), image("fine")], "attachment_removed", "first.png"),
        ([image("fine"), calling("a"), result("a", "POISON")], "tool_result_removed", "POISON"),
        ([image("fine"), calling("a"), result("a", found("big"))], "tool_result_cut", "kettle " * 2000),
        ([image("fine"), assistant("Nice."), user("POISON"), assistant("Oh.")], "message_removed", "POISON"),
        ([system("POISON"), image("fine")], "message_removed", "POISON"),
    ],
    ids=range(6),
)
def test_only_what_is_refused_is_given_up_and_the_session_remembers(server, trouble, code, gone):
    server.default = strict
    chat, hooks = Conversation(model(server), server, [*exchanges(10), *trouble, *exchanges(3)]), Recorder()
    assert chat.say("hi", hooks=hooks).prompt_changes == [code]
    assert gone not in chat.sent and "fine.png" in chat.sent and all(f"q{n}" in chat.sent for n in range(10))
    assert hooks.pieces == ["Fine."] and len(hooks.models) == len(chat.requests)
    assert len(chat.requests) <= (21 if code == "message_removed" else 16)
    assert (chat.say("again").prompt_changes, len(chat.requests)) == ([code], 1)


def test_an_overflow_in_unknown_words_leaves_room_to_grow(server):
    server.default = strict
    chat = Conversation(model(server), server, exchanges(180))
    assert chat.say("hi").prompt_changes == ["history_shortened"]
    assert "q120" in chat.sent
    for _ in range(5):
        chat.say("more")
        assert len(chat.requests) == 1


@pytest.mark.parametrize(
    "refusal",
    [fail(403), fail(404), fail(422), fail(500), fail(502), fail(429), say(finish_reason="content_filter")],
)
def test_the_status_of_a_refusal_does_not_matter(server, refusal):
    server.default = refusing("dead.png", refusal)
    done = model(server, max_attempts=1).run(history=[image("dead"), *exchanges(2)])
    assert done.prompt_changes == ["attachment_removed"]


def test_one_request_over_the_rate_limit_is_an_overflow(server):
    server.default = refusing("q0", fail(429, "Request too large for gpt-4o on tokens per min (TPM)"))
    assert model(server).run(history=exchanges(9)).prompt_changes == ["history_shortened"]


def test_a_busy_minute_or_a_chance_refusal_costs_the_session_nothing(server):
    server.script(fail(400), say("trial"), say("trial"), say("real"))
    done = model(server).run(history=exchanges(3))
    assert (done.output, done.prompt_changes, done.window_state) == ([assistant("real")], [], None)
    server.default = refusing("q0", fail(429))
    assert model(server).error(history=exchanges(3)).retryable
    assert model(server, max_attempts=1).run(history=exchanges(3)).window_state is None


@pytest.mark.parametrize(
    ("refusal", "requests"), [(fail(401), 1), (fail(404), 2), (fail(400), 2), (fail(503), 1)]
)
def test_a_fault_that_is_not_in_the_history_fails_fast(server, refusal, requests):
    server.default = refusal
    assert "on purpose" in model(server).error(history=[*MESSY, image("fine"), *exchanges(50)]).message
    assert len(server.requests) == requests


def test_even_a_history_that_is_refused_whole_takes_a_bounded_number_of_requests(server):
    server.default = lambda request: (say("ok") if len(request.messages) == 1 else fail(400))(request)
    assert model(server).run(history=[*MESSY, *exchanges(500)]).output == [assistant("ok")]
    assert len(server.requests) <= MAX_REQUESTS_PER_ATTEMPT


def test_a_trial_starts_no_tool_and_a_long_one_is_cut_off(server, look, looked):
    def endless(request):
        while True:
            request.send(delta(reasoning_content="hm"))
            threading.Event().wait(0.05)

    server.script(fail(400), calls(("look", {"at": "blindly"})), endless, say("real"))
    assert model(server, tools=[look]).run(history=exchanges(1)).output == [assistant("real")]
    assert looked == []


def framework(name, url, look):
    import openai

    client = openai.AsyncOpenAI(base_url=url, api_key="stand-in", max_retries=0)
    if name == "langgraph":
        from langchain.agents import create_agent
        from langchain_openai import ChatOpenAI

        return create_agent(
            ChatOpenAI(model="m", base_url=url, api_key="x", max_retries=0), [look], system_prompt="Own."
        )
    if name == "pydantic-ai":
        from pydantic_ai import Agent
        from pydantic_ai.models.openai import OpenAIChatModel
        from pydantic_ai.providers.openai import OpenAIProvider

        return Agent(
            OpenAIChatModel("m", provider=OpenAIProvider(openai_client=client)),
            instructions="Own.",
            tools=[look],
        )
    if name == "openai-agents":
        import agents

        chat = agents.OpenAIChatCompletionsModel("m", client)
        return agents.Agent("a", instructions="Own.", model=chat, tools=[agents.function_tool(look)])
    import agent_framework
    from agent_framework.openai import OpenAIChatCompletionClient

    return agent_framework.Agent(OpenAIChatCompletionClient("m", async_client=client), "Own.", tools=[look])


FRAMEWORKS = ["langgraph", "pydantic-ai", "openai-agents", "agent-framework"]


@pytest.mark.parametrize(
    "name", ["openai", "dedalus", *(pytest.param(n, marks=pytest.mark.slow) for n in FRAMEWORKS)]
)
def test_every_engine_recovers_and_runs_each_tool_once(server, monkeypatch, name, look, looked):
    monkeypatch.setenv("DEDALUS_API_KEY", "stand-in")
    server.default = strict
    if name in FRAMEWORKS:
        agent = Subject(name, target=framework(name, server.url, look))
    else:
        agent = model(server, name, tools=[look])
    chat = Conversation(agent, server, [user("My code is 7391"), *MESSY, image("dead"), assistant("Nice.")])
    assert "attachment_removed" in chat.say("hi").prompt_changes
    done = chat.say("look big")
    assert "tool_result_cut" in done.prompt_changes and done.output[1]["content"] == found("big")
    assert "tool_result_removed" in chat.say("look bad").prompt_changes
    chat.say("And now?")
    assert ("7391" in chat.sent, len(chat.requests), looked) == (True, 1, ["big", "bad"])


def test_a_providers_fields_go_back_to_it_and_to_no_other(server, look):
    server.default = strict
    chat = Conversation(model(server, model="thinker", tools=[look]), server)
    assert chat.say("look here").output[0]["reasoning_content"] == ""
    for agent, signed in ((model(server), False), (chat.agent, True)):
        chat.say("hi", agent)
        assert (len(chat.requests), "signature" in chat.sent) == (1, signed)
    chat.memory = None
    assert (chat.say("As after a fork").prompt_changes, "signature" in chat.sent) == ([], True)


def test_reasoning_details_are_joined_by_their_index(server):
    text = {"type": "reasoning.text", "index": 0}
    sealed = {"type": "reasoning.encrypted", "index": 0, "data": "x"}
    pieces = [
        text | {"text": "a", "signature": ""},
        text | {"text": "b"},
        text | {"signature": "s"},
        sealed,
        sealed,
    ]
    server.script(
        events(*(delta(reasoning_details=[piece]) for piece in pieces), delta("stop", content="ok"))
    )
    [reply] = model(server).run().output
    assert reply["reasoning_details"] == [text | {"text": "ab", "signature": "s"}, sealed, sealed]


def test_calls_that_share_an_index_and_have_no_ids_stay_apart(server, look, looked):
    made = [{"index": 0, "function": {"name": "look", "arguments": json.dumps({"at": at})}} for at in "ab"]
    server.script(events(*(delta(tool_calls=[call]) for call in made), delta("stop")))
    model(server, tools=[look]).run()
    assert sorted(looked) == ["a", "b"]


def test_a_refused_token_limit_is_sent_under_its_other_name(server, engine):
    server.script(fail(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."))
    agent = model(server, engine, params={"max_tokens": 9})
    agent.run(), agent.run()
    limits = [(r.body.get("max_tokens"), r.body.get("max_completion_tokens")) for r in server.requests]
    assert limits == [(9, None), (None, 9), (None, 9)]


def test_the_upstream_reason_reaches_the_error(server):
    raw = json.dumps({"error": {"message": "bad signature"}})
    server.script(fail(400, {"error": {"message": "Provider returned error", "metadata": {"raw": raw}}}))
    assert "Provider returned error: bad signature" in model(server).error().message


def test_a_spent_quota_goes_to_the_fallback_at_once(server):
    server.script(fail(429, {"error": {"message": "Pay.", "code": "insufficient_quota"}}))
    error = model(server).error(history=exchanges(3))
    assert len(server.requests) == 1
    assert after_failure(OpenAIAgent(engine="openai", model="m", fallback="b"), error, 1) == Retry(
        fallback="b"
    )
    assert after_failure(OpenAIAgent(engine="openai", model="m"), error, 1) is None


def test_a_summary_that_is_cut_short_or_slow_is_not_kept_and_costs_no_reply(server):
    server.default, release = say("The code is 73", finish_reason="length"), threading.Event()
    cut = {"engine": "openai", "model": "m", "base_url": server.url}
    slow = {"engine": "python", "target": lambda turn: str(release.wait()), "timeout_seconds": 0.2}
    for brief in (cut, slow):
        context = {"max_messages": 4, "summarize_with": "brief"}
        done = python(lambda turn: "ok", context=context, others={"brief": brief}).run(history=exchanges(9))
        assert (done.output, done.window_state["summary"]) == ([assistant("ok")], "")
    release.set()

"""What is particular to the openai-agents engine. tests/contract has the rest."""

import asyncio
import json
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import agents
import pytest
from agents import Agent, GuardrailFunctionOutput, ToolGuardrailFunctionOutput, function_tool, handoff
from agents.extensions.handoff_filters import remove_all_tools
from agents.mcp import MCPServerStdio
from openai import AsyncOpenAI
from pydantic import BaseModel

from tests.engines.attempts import Recorder, Subject, assistant, calling, result, system, user
from tests.prompts.strict import broken_rule
from tests.support.model_server import ModelServer, calls, delta, events, fail, say
from turnlane.sdk import AgentHarness

REFUND = calls(("refund", {"order": "7"}))


@pytest.fixture
def server():
    with ModelServer() as running:
        yield running


@pytest.fixture
def paid():
    return []


@pytest.fixture
def refund(paid):
    def refund(order: str) -> str:
        paid.append(order)
        return f"refunded {order}"

    return function_tool(refund)


@pytest.fixture
def make(server):
    client = AsyncOpenAI(base_url=server.url, api_key="stand-in", max_retries=0)

    def make(name="shop", kind=agents.OpenAIChatCompletionsModel, **settings):
        return Agent(name=name, instructions=name, model=kind("gpt-4o", client), **settings)

    return make


def subject(agent, **settings):
    return Subject("openai-agents", target=agent, **settings)


def retried(agent):
    """The result of the attempt after one that failed."""
    first = Recorder()
    assert subject(agent).error(hooks=first).retryable
    return subject(agent).run(attempt=2, **first.left())


def results(messages):
    return [message["content"] for message in messages if message["role"] == "tool"]


def speakers(server):
    return [request.messages[0]["content"] for request in server.requests]


def responds(*output, status="completed", **fields):
    """A step of the Responses API. A string is a message, and a pair is a call."""
    items, deltas = [], []
    for item in output:
        if isinstance(item, str):
            deltas.append({"type": "response.output_text.delta", "delta": item})
            content = [{"type": "output_text", "text": item, "annotations": []}]
            item = {"type": "message", "id": "m", "role": "assistant", "status": status, "content": content}
        elif isinstance(item, tuple):
            function = {"name": item[0], "arguments": json.dumps(item[1])}
            item = {"type": "function_call", "id": f"fc_{item[0]}", "call_id": "call_1", **function}
        items.append(item)
    usage = {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15}
    usage |= {"input_tokens_details": {"cached_tokens": 4}, "output_tokens_details": {"reasoning_tokens": 2}}
    response = {"id": "resp_1", "status": status, "output": items, "usage": usage, **fields}
    return events(*deltas, {"type": f"response.{status}", "response": response})


def test_a_retry_goes_on_after_a_cycle_of_handoffs(server, make, refund, paid):
    handed, billing = [], make("billing", tools=[refund])
    once = handoff(billing, on_handoff=handed.append, is_enabled=lambda *_: len(handed) < 2)
    triage = make("triage", handoffs=[once])
    billing.handoffs.append(triage)
    there, back = calls(("transfer_to_billing", {})), calls(("transfer_to_triage", {}))
    server.script(there, back, there, REFUND, fail(503), say("Done."))
    output = retried(triage).output
    assert speakers(server) == ["triage", "billing", "triage", "billing", "billing", "billing"]
    assert (len(handed), paid, len(results(output)), output[-1]) == (2, ["7"], 4, assistant("Done."))
    assert server.requests[-1].body == server.requests[-2].body
    assert (triage.handoffs, billing.tools, "get_all_tools" in vars(triage)) == ([once], [refund], False)


def test_a_handoffs_filter_holds_on_a_retry_and_a_second_handoff_is_answered(server, make):
    triage = make(handoffs=[handoff(make("a"), input_filter=remove_all_tools), make("b")])
    server.script(calls(("transfer_to_a", {}), ("transfer_to_b", {})), fail(503), say("Done."))
    assert len(results(retried(triage).output)) == 2
    assert server.requests[-1].messages == [system("a"), user("hi")]


def test_a_handoff_whose_callback_raises_does_not_happen(server, make):
    triage = make(handoffs=[handoff(make("a"), on_handoff=lambda _: 1 / 0)])
    server.script(calls(("transfer_to_a", {})), fail(503), say("No."))
    assert results(retried(triage).output) == ["Error: ZeroDivisionError: division by zero"]
    assert speakers(server) == ["shop"] * 3


def test_a_handoff_made_by_hand_is_followed_on_a_retry(server, make, refund, paid):
    async def choose(*_):
        return make("a", tools=[refund])

    triage = make(handoffs=[agents.Handoff("route", "", {}, choose, "a")])
    server.script(calls(("route", {})), REFUND, fail(503), say("Done."))
    retried(triage)
    assert (speakers(server), paid) == (["shop", "a", "a", "a"], ["7"])
    assert subject(triage).error(recorded_tools=[]).code == "tool_not_replayable"


def test_a_replay_follows_a_handoff_and_runs_nothing(server, make, refund, paid):
    triage = make(handoffs=[handoff(make("a", tools=[refund]), on_handoff=paid.append)])
    server.script(calls(("transfer_to_a", {})), REFUND, say("Done."))
    subject(triage).run(recorded_tools=[])
    assert (speakers(server), paid) == (["shop", "a", "a"], [])


@pytest.mark.parametrize("options", [{}, {"on_stream": lambda _: None, "run_config": agents.RunConfig()}])
def test_an_agent_as_a_tool_is_gated_and_counted(server, make, refund, paid, options):
    outer = subject(make(tools=[make("clerk", tools=[refund]).as_tool("ask", "Ask.", **options)]))
    server.script(calls(("ask", {"input": "pay"})), REFUND, fail(503), REFUND, say("Paid."), say("Done."))
    first, second = Recorder(), Recorder()
    assert outer.error(hooks=first).code == "provider_unavailable"
    output = outer.run(hooks=second, attempt=2, **first.left()).output
    assert (paid, results(output), second.pieces) == (["7"], ["Paid."], ["Done."])
    assert (first.tokens(), second.tokens()) == (30, 45)


def test_an_approval_works_within_an_agent_that_is_a_tool(server, make, refund, paid):
    async def is_large(_, arguments, __):
        return arguments["order"] == "7"

    refund.needs_approval, agent = is_large, make(tools=[refund])
    agent = make(tools=[agent.as_tool("ask", "Ask.")])
    server.script(calls(("ask", {"input": "pay"})))
    server.script(calls(("refund", {"order": "1"})), REFUND, say("It waits."), say("Soon."), say("Done."))
    harness = AgentHarness(agent, engine="openai-agents")
    assert (harness.chat("s", "Refund them."), paid) == ("Soon.", ["1"])
    assert (harness.decide(*harness.approvals(), True), paid) == ("Done.", ["1", "7"])


@pytest.mark.parametrize("side", ["input", "output"])
@pytest.mark.parametrize("trips", [False, True])
def test_nothing_is_shown_before_a_guardrail_passes(server, make, side, trips):
    async def polite(*_):
        await asyncio.sleep(0.05)
        return GuardrailFunctionOutput(None, trips)

    hooks, guardrail = Recorder(), getattr(agents, f"{side}_guardrail")(polite)
    guarded = subject(make(**{f"{side}_guardrails": [guardrail]}))
    if trips:
        error = guarded.error(hooks=hooks)
        assert (error.code, "polite" in error.message, hooks.pieces) == ("guardrail_tripped", True, [])
    else:
        assert (
            guarded.run(hooks=hooks).output == [assistant("".join(hooks.pieces))] == [assistant("echo: hi")]
        )


@pytest.mark.parametrize(("side", "runs"), [("input", 0), ("output", 1)])
def test_a_tools_guardrail_decides_what_is_saved(server, make, refund, paid, side, runs):
    verdicts = [
        ToolGuardrailFunctionOutput.raise_exception(),
        ToolGuardrailFunctionOutput.reject_content("No."),
    ]
    guardrail = getattr(agents, f"tool_{side}_guardrail")(lambda _: verdicts.pop())
    setattr(refund, f"tool_{side}_guardrails", [guardrail])
    server.script(REFUND, REFUND)
    shop, hooks = subject(make(tools=[refund])), Recorder()
    assert shop.error(hooks=hooks).code == "guardrail_tripped"
    rejected, stopped = results(shop.run(**hooks.left()).output)
    assert (rejected, "guardrail" in stopped, len(paid)) == ("No.", True, 2 * runs)


def test_an_output_type_gives_json(server, make):
    class Ticket(BaseModel):
        urgent: bool

    server.script(say('{"urgent": true}'), say('{"response": [1]}'), say('{"urg'))
    assert subject(make(output_type=Ticket)).run().output == [assistant('{"urgent":true}')]
    assert subject(make(output_type=list[int])).run().output == [assistant("[1]")]
    assert subject(make(output_type=Ticket)).error().code == "invalid_output"


def test_a_tool_can_end_the_turn(server, make, refund):
    server.script(REFUND)
    output = subject(make(tools=[refund], tool_use_behavior="stop_on_first_tool")).run().output
    assert output[1:] == [result("call_1", "refunded 7"), assistant("refunded 7")]


def test_bad_calls_and_a_timeout_are_told_to_the_model_as_they_are_saved(server, make, refund):
    @function_tool(timeout=0.01)
    async def slow() -> str:
        await asyncio.Event().wait()

    server.script(calls(("missing", {}), ("refund", "{oops"), ("slow", {})), say("Sorry."))
    saved = results(subject(make(tools=[refund, slow])).run().output)
    assert sorted(saved) == sorted(results(server.requests[-1].messages))
    assert "not found" in saved[0] and "error" in saved[1] and "timed out" in saved[2]


@pytest.mark.parametrize(
    ("step", "code"),
    [
        (say(), "empty_reply"),
        (say(finish_reason="length"), "empty_reply"),
        (calls(("refund", {"order": "7"}), finish_reason="length"), "empty_reply"),
        (events(delta(content="Hal")), "incomplete_stream"),
        (events(delta(content="Hal"), lambda request: request.drop()), "provider_unavailable"),
        (events({"error": {"message": "Overloaded"}}), "provider_unavailable"),
        (REFUND, "max_steps_exceeded"),
    ],
)
def test_what_is_no_reply(server, make, refund, paid, step, code):
    server.default = step
    assert subject(make(tools=[refund]), max_steps=2).error().code == code
    assert len(paid) == (2 if step is REFUND else 0)


def test_a_reply_that_was_cut_short_says_so(server, make):
    cut = responds("Hal", status="incomplete", incomplete_details={"reason": "max_output_tokens"})
    server.script(say("Hal", finish_reason="length"), cut)
    for agent in (make(), make(kind=agents.OpenAIResponsesModel)):
        reply = subject(agent).run()
        assert (reply.output, reply.incomplete) == ([assistant("Hal")], "length")


def test_any_history_converts(server, make):
    history = [system("Summary."), user(""), calling("c", arguments="{oops"), result("c", "one")]
    history += [calling("c", "c"), result("c", "two"), result("c", ""), assistant("")]
    history += [{"role": "developer", "content": [{"type": "text", "text": "Be brief."}]}]
    subject(make(), instructions="Be kind.").run(history=history)
    sent = server.requests[0].messages
    assert (sent[0], results(sent)) == (
        system("shop\n\nBe kind.\n\nSummary.\n\nBe brief."),
        ["one", "two", "[The tool gave no output.]"],
    )
    assert broken_rule(sent) is None


def test_the_responses_model_gets_its_reasoning_and_hosted_calls_back(server, make, refund, paid):
    thought = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "sealed"}
    search = {"type": "web_search_call", "id": "ws_1", "status": "completed", "action": {"type": "search"}}
    agent = make(kind=agents.OpenAIResponsesModel, tools=[refund, agents.WebSearchTool()])
    broken = responds(status="failed", error={"code": "server_error", "message": "Oops."})
    server.script(responds(thought, search, "Wait.", ("refund", {"order": "7"})), broken, responds("Done."))
    first, second = Recorder(), Recorder()
    assert subject(agent).error(hooks=first).retryable
    output = subject(agent).run(hooks=second, **first.left()).output
    assert server.requests[2].body["input"] == server.requests[1].body["input"]
    assert server.requests[2].body["input"][1:3] == [thought, search]
    assert (paid, second.pieces, first.tokens(), second.tokens("cached_tokens")) == (["7"], ["Done."], 30, 4)
    assert subject(make()).run(history=[user("hi"), *output]).output == [assistant("echo: hi")]
    assert "web_search" in subject(agent).error(recorded_tools=[]).message


def test_a_hosted_tools_request_for_approval_is_an_approval(server, make):
    tool = agents.HostedMCPTool({"type": "mcp", "server_label": "bank", "server_url": server.url})
    asking = {"type": "mcp_approval_request", "id": "a", "server_label": "bank", "name": "pay"}
    asking["arguments"] = "{}"
    server.script(responds(asking), responds("It waits."), responds(asking | {"id": "b"}), responds("Done."))
    harness = AgentHarness(make(kind=agents.OpenAIResponsesModel, tools=[tool]), engine="openai-agents")
    assert harness.chat("s", "Pay.") == "It waits."
    assert harness.decide(*harness.approvals(), True) == "Done."
    answers = [request.body["input"][-1] for request in server.requests[1::2]]
    assert [(each["approval_request_id"], each["approve"]) for each in answers] == [("a", False), ("b", True)]


def test_a_thought_signature_is_sent_back(server, make, refund):
    signed = {"extra_content": {"google": {"thought_signature": "sig"}}}
    call = calling("c", name="refund", arguments='{"order": "7"}')["tool_calls"][0] | signed
    server.script(events(delta(tool_calls=[call | {"index": 0}]), delta("tool_calls")), fail(503))
    agent = make(tools=[refund])
    agent.model.model = "gemini-pro"
    subject(agent).run(history=[user("hi"), *retried(agent).output])
    assert [request.messages[2]["tool_calls"] for request in server.requests[1:]] == [[call]] * 3


BANK = """
import sys
from mcp.server.mcpserver import MCPServer

server = MCPServer("bank")

@server.tool()
def refund(order: str) -> str:
    with open(sys.argv[1], "a") as ledger:
        ledger.write(order)
    return "refunded"

server.run()
"""


def stdio(*arguments):
    return MCPServerStdio(
        {"command": sys.executable, "args": ["-c", *arguments]}, client_session_timeout_seconds=60
    )


@pytest.mark.slow
def test_an_mcp_server_is_connected_and_its_call_is_saved(server, make, tmp_path):
    bank = stdio(BANK, str(tmp_path / "ledger"))
    server.script(REFUND, fail(503), say("Done."))
    assert results(retried(make(mcp_servers=[bank])).output) == ["refunded"]
    assert ((tmp_path / "ledger").read_text(), bank.session) == ("7", None)


def test_an_mcp_server_that_is_down_is_retried(make):
    error = subject(make(mcp_servers=[stdio("pass")])).error()
    assert (error.code, error.retryable) == ("mcp_unavailable", True)


def test_six_turns_share_one_agent(server, make):
    together = threading.Barrier(6, timeout=30)

    @function_tool
    def whose(context: agents.RunContextWrapper) -> str:
        together.wait()
        return context.context.session_id

    shop = subject(make(handoffs=[make("a", tools=[whose])]))
    for name in "uvwxyz":
        server.on(name, calls(("transfer_to_a", {})), calls(("whose", {})))
    with ThreadPoolExecutor(6) as pool:
        outputs = pool.map(lambda name: shop.run(name, session_id=name).output, "uvwxyz")
    assert [[each["content"] for each in output[-2:]] for output in outputs] == [
        [name, f"echo: {name}"] for name in "uvwxyz"
    ]

"""What is particular to Microsoft Agent Framework. tests/contract has what every engine must do."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import agent_framework as af
import openai
import pytest
from agent_framework.openai import OpenAIChatClient, OpenAIChatCompletionClient

from tests.engines.attempts import Recorder, Subject, assistant, calling, result, system, user
from tests.support.model_server import ModelServer, calls, delta, events, fail, say
from turnlane.core.errors import ConfigError
from turnlane.core.messages import text_of
from turnlane.sdk import AgentHarness

ROOT = Path(__file__).parents[2]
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

    return refund


@pytest.fixture
def build(server, refund):
    sdk = openai.AsyncOpenAI(base_url=server.url, api_key="stand-in", max_retries=0)

    def build(client=OpenAIChatCompletionClient, limits=None, **settings):
        client = client("gpt-4o", async_client=sdk, function_invocation_configuration=limits)
        return af.Agent(client, "Be brief.", **{"tools": [refund], **settings})

    return build


def subject(agent, **settings):
    return Subject("agent-framework", target=agent, **settings)


def texts(messages):
    return [text_of(message) for message in messages]


def after_a_failure(agent, **fields):
    hooks = Recorder()
    assert agent.error(hooks=hooks, **fields).retryable
    return agent.run(**hooks.left(), **fields)


def test_six_turns_at_once_share_an_agent_and_leave_it_unchanged(server, build):
    together = threading.Barrier(6, timeout=30)

    def whose(ctx: af.FunctionInvocationContext) -> str:
        together.wait()
        return ctx.kwargs["turn"].text

    def parts():
        return repr([agent.context_providers, agent.middleware, agent.default_options, vars(agent.client)])

    agent = build(tools=[whose])
    before, shared = parts(), subject(agent)
    for name in "abcdef":
        server.on(name, calls(("whose", {})), say(f"Bye {name}."))
    with ThreadPoolExecutor(6) as pool:
        outputs = [texts(done.output) for done in pool.map(shared.run, "abcdef")]
    assert (outputs, parts()) == ([["", name, f"Bye {name}."] for name in "abcdef"], before)


def test_any_history_converts(server, build):
    images = [{"url": "https://shop.example/a", "detail": "low"}, {"url": "nonsense"}]
    history = [
        system("A summary."),
        user([{"type": "image_url", "image_url": image} for image in images]),
        *(calling("a", arguments="{oops"), result("a", "one"), calling("a", "a"), result("a", "")),
        assistant(""),
        {"role": "developer", "content": "Be kind."},
    ]
    subject(build(), instructions="Ours.").run(history=history)
    first, shown, *rest = server.requests[0].messages
    assert first == system("Be brief.\nOurs.\n\nA summary.\n\nBe kind.")
    assert shown["content"][0]["image_url"] == images[0]
    assert "cannot be shown" in shown["content"][1]["text"]
    asked = [call["id"] for message in rest for call in message.get("tool_calls", ())]
    assert asked == [each["tool_call_id"] for each in rest if each["role"] == "tool"]
    assert (len(set(asked)), rest[-2:]) == (3, [assistant("[No reply was given.]"), user("hi")])


def test_reasoning_goes_back_to_its_own_model_only(server, build):
    details = [{"type": "reasoning.encrypted", "data": "signed"}]
    server.script(events(delta(reasoning_details=details), REFUND), fail(503), say("Done."))
    output = after_a_failure(subject(build())).output
    assert server.requests[-1].messages[2]["reasoning_details"] == details
    subject(build(default_options={"model": "other"})).run(history=[user("hi"), *output])
    assert "signed" not in str(server.requests[-1].body)


def test_a_providers_conversation_is_not_used(server, build):
    response = {"id": "resp_1", "created_at": 1, "model": "gpt-4o", "output": [], "status": "completed"}
    text = {"delta": "Hello.", "item_id": "m", "output_index": 0, "content_index": 0}
    ended = {"type": "response.completed", "response": response}
    server.script(events({"type": "response.output_text.delta", **text}, ended))
    agent = build(OpenAIChatClient, default_options={"conversation_id": "conv_1", "store": True})
    assert texts(subject(agent).run(history=[user("Earlier."), assistant("Yes.")]).output) == ["Hello."]
    body = server.requests[0].body
    assert (body["store"], "conv_1" in str(body), "Earlier." in str(body["input"])) == (False, False, True)


def test_context_providers_see_the_input_and_keep_their_state(server, build):
    seen = []

    class Visits(af.ContextProvider):
        async def before_run(self, *, context, state, **_):
            seen.append([message.text for message in context.input_messages])
            context.extend_instructions(self.source_id, f"Visits: {state.get('count', 0)}.")

        async def after_run(self, *, state, **_):
            state["count"] = state.get("count", 0) + 1

    class Stale(af.InMemoryHistoryProvider):
        async def get_messages(self, *_, **__):
            return [af.Message("user", ["Stale."])]

    def note(ctx: af.FunctionInvocationContext) -> None:
        ctx.session.state["noted"] = True

    agent = subject(build(tools=[note], context_providers=[Stale("old"), Visits("visits")]))
    server.script(calls(("note", {})), fail(503), say("Done."))
    state = after_a_failure(agent, history=[user("Earlier."), assistant("Yes.")]).state
    assert state == {"agent_framework": {"noted": True, "visits": {"count": 1}}}
    # There is no record, so the agent has not heard the history either.
    assert seen == [["Earlier.", "Yes.", "hi"]] * 2
    agent.run(state=state)
    assert texts(server.requests[-1].messages) == ["Be brief.\nVisits: 1.", "hi"]


def test_what_function_middleware_makes_of_a_result_is_saved(server, build, paid):
    @af.function_middleware
    async def hide(context, call_next):
        await call_next()
        context.result = "hidden"

    server.script(REFUND, fail(503), say("Done."))
    assert texts(after_a_failure(subject(build(middleware=[hide]))).output) == ["", "hidden", "Done."]
    assert (text_of(server.requests[-1].messages[-1]), paid) == ("hidden", ["7"])


@pytest.mark.parametrize(
    ("ending", "said"), [(af.MiddlewareTermination, "without a reply"), (af.MiddlewareFailure, "Not allowed")]
)
def test_function_middleware_can_end_the_run(server, build, paid, ending, said):
    @af.function_middleware
    async def block(context, call_next):
        raise ending("Not allowed.")

    server.script(REFUND)
    assert said in subject(build(middleware=[block])).error().message
    assert (paid, len(server.requests)) == ([], 1)


@pytest.mark.parametrize(
    ("kind", "response"), [(af.agent_middleware, af.AgentResponse), (af.chat_middleware, af.ChatResponse)]
)
def test_middleware_can_answer_in_the_models_place(server, build, kind, response):
    async def guard(context, call_next):
        context.result = response(messages=[af.Message("assistant", ["No."])])
        raise af.MiddlewareTermination

    done = subject(build(middleware=[kind(guard)])).run(hooks=(hooks := Recorder()))
    assert (done.output, hooks.pieces, hooks.models, server.requests) == ([assistant("No.")], ["No."], [], [])


def test_an_inner_agents_tool_runs_once_and_its_tokens_count(server, build, paid):
    agent = subject(build(tools=[build(name="clerk").as_tool()]))
    server.on("hi", calls(("clerk", {"task": "pay"})), say("Done."))
    server.on("pay", REFUND, fail(503), REFUND, say("Paid."))
    first, second = Recorder(), Recorder()
    assert agent.error(hooks=first).code == "provider_unavailable"
    done = agent.run(hooks=second, **first.left())
    assert (texts(done.output), paid, second.pieces) == (["", "Paid.", "Done."], ["7"], ["Done."])
    assert (first.tokens(), second.tokens()) == (30, 45)


def test_an_approval_works_within_an_agent_that_is_a_tool(server, build, refund, paid):
    clerk = build(name="clerk", tools=[af.tool(refund, approval_mode="always_require")])
    harness = AgentHarness(build(tools=[clerk.as_tool()]), engine="agent-framework")
    server.script(calls(("clerk", {"task": "pay"})), REFUND, say("It waits."), say("Soon."), say("Done."))
    assert (harness.chat("s", "Refund it."), paid) == ("Soon.", [])
    assert (harness.decide(*harness.approvals(), True), paid) == ("Done.", ["7"])


def test_a_tool_with_no_function_is_a_question(server, build):
    tool = af.FunctionTool(name="ask", input_model={"type": "object"})
    harness = AgentHarness(build(tools=[tool]), engine="agent-framework")
    server.script(calls(("ask", {"question": "Which order?"})), say("Done."))
    assert (harness.chat("s", "Refund it."), harness.chat("s", "7")) == ("Which order?", "Done.")
    assert [server.requests[1].messages[-1][key] for key in ("role", "content")] == ["tool", "7"]


def test_a_call_that_the_users_middleware_approves_runs_once(server, build, refund, paid):
    approver = af.ToolApprovalMiddleware(auto_approval_rules=[lambda call: True])
    agent = subject(build(tools=[af.tool(refund, approval_mode="always_require")], middleware=[approver]))
    server.script(REFUND, fail(503), say("Done."))
    assert (texts(after_a_failure(agent).output), paid) == (["", "refunded 7", "Done."], ["7"])
    assert texts(server.requests[1].messages) == texts(server.requests[2].messages)


def test_odd_calls_are_stored_as_the_model_saw_them(server, build, paid):
    twins = [("refund", {"order": order}, "same") for order in "12"]
    server.script(calls(("nothing", {}), ("refund", "{oops"), *twins, text="Wait."), say("Done."))
    output = subject(build()).run(hooks=(hooks := Recorder())).output
    errors = ['Error: Requested function "nothing" not found.', "Error: Argument parsing failed."]
    assert texts(output) == ["Wait.", *errors, "refunded 1", "refunded 2", "Done."]
    assert (texts(server.requests[1].messages[2:]), hooks.pieces) == (texts(output[:-1]), ["Done."])


def test_a_required_call_is_not_required_again_by_a_retry(server, build):
    server.script(REFUND, fail(503), say("Done."))
    after_a_failure(subject(build(default_options={"tool_choice": "required"})))
    assert [each.body.get("tool_choice", "auto") for each in server.requests] == ["required", "auto", "auto"]


@pytest.mark.parametrize(
    ("script", "code"),
    [
        ([say()], "empty_reply"),
        ([calls(("refund", {"order": "7"}), finish_reason="length")], "empty_reply"),
        ([events(delta(content="Hal"))], "incomplete_stream"),
        ([events(delta(content="Hal"), lambda request: request.drop())], "provider_unavailable"),
        ([calls(("nothing", {})), REFUND], "max_steps_exceeded"),
    ],
)
def test_what_is_not_a_reply(server, build, paid, script, code):
    server.script(*script)
    assert (subject(build(limits={"max_iterations": 1})).error().code, paid) == (code, [])


def test_a_structured_reply_is_its_text_and_a_short_one_says_so(server, build):
    server.script(say('{"ok": true}'), say("Hal", finish_reason="length"))
    agent = build(default_options={"response_format": {"type": "json_object"}})
    assert subject(agent).run().output == [assistant('{"ok": true}')]
    assert subject(agent).run().incomplete == "length"


def test_a_hosted_tool_refuses_a_replay(server, build):
    inner = build(name="clerk", tools=[OpenAIChatClient.get_web_search_tool()])
    error = subject(build(tools=[inner.as_tool()])).error(recorded_tools=[])
    assert (error.code, server.requests) == ("tool_not_replayable", [])
    assert "the hosted tool web_search" in error.message


def test_another_object_is_refused(build):
    with pytest.raises(ConfigError, match=r"agent_framework\.Agent"):
        subject(build().client)


_MCP_SERVER = """
from mcp.server import MCPServer

server, runs = MCPServer("shop"), []

@server.tool()
def refund(order: str) -> str:
    runs.append(order)
    return f"run {len(runs)}"

server.run()
"""


@pytest.mark.slow
def test_an_mcp_tool_is_saved_and_a_turns_own_connection_is_closed(server, build):
    tool = af.MCPStdioTool("shop", command=sys.executable, args=["-c", _MCP_SERVER])
    server.script(REFUND, fail(503), say("Done."))
    hooks, agent = Recorder(), subject(lambda turn: build(tools=[tool]))
    assert agent.error(hooks=hooks).code == "provider_unavailable"
    assert "run 1" in text_of(hooks.progress[-1])
    assert agent.run(**hooks.left()).output == [*hooks.progress, assistant("Done.")]
    assert not tool.is_connected


def test_an_mcp_server_that_is_down_is_retried(build):
    error = subject(build(tools=[af.MCPStdioTool("shop", command=sys.executable, args=["-c", ""])])).error()
    assert (error.code, error.retryable) == ("mcp_unavailable", True)

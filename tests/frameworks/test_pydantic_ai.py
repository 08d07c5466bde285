"""What is particular to the `pydantic-ai` engine."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import openai
import pytest
from pydantic import BaseModel
from pydantic_ai import (
    Agent,
    BinaryContent,
    CallDeferred,
    FunctionToolset,
    ModelRetry,
    RunContext,
    Tool,
    ToolOutput,
    ToolReturn,
    UsageLimits,
    WebSearchTool,
)
from pydantic_ai.capabilities import NativeTool
from pydantic_ai.messages import ThinkingPart
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.function import DeltaThinkingPart, DeltaToolCall, FunctionModel
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.openai import OpenAIProvider

from tests.engines.attempts import Recorder, Subject, assistant, calling, result, system, user
from tests.manual.test_manual import blocks
from tests.support.model_server import ModelServer, calls, delta, events, fail, say
from turnlane.core.errors import ConfigError
from turnlane.core.messages import text_of
from turnlane.sdk import AgentHarness

PAGE = "docs/frameworks.md#pydantic-ai"
REFUND = ("refund", {"order": "A1"})


class Intent(BaseModel):
    intent: str


@pytest.fixture
def server():
    with ModelServer() as running:
        yield running


@pytest.fixture
def model(server):
    client = openai.AsyncOpenAI(base_url=server.url, api_key="stand-in", max_retries=0)
    return OpenAIChatModel("gpt-4o", provider=OpenAIProvider(openai_client=client))


@pytest.fixture
def refund():
    def refund(order: str) -> str:
        refund.runs.append(order)
        if order == "B1":
            raise ModelRetry("No such order.")
        return f"refunded {order}"

    refund.runs = []
    return refund


def subject(target, **settings):
    return Subject("pydantic-ai", target=target, **settings)


def results(messages):
    return [text_of(message) for message in messages if message["role"] == "tool"]


def test_own_deps_come_from_a_partial_as_on_the_page(server, model):
    @dataclass
    class Shop:
        customer: str

    agent = Agent(model, deps_type=Shop)
    agent.instructions(lambda ctx: f"Serve {ctx.deps.customer}.")
    page = {"agent": agent, "Shop": Shop}
    exec(blocks(PAGE, "python")[0], page)
    subject(page["for_turn"]).run()
    assert server.requests[0].messages[0] == system("Serve s.")
    assert subject(agent).error().code == "invalid_context"
    subject(agent).run(session_metadata={"customer": "Ana"})
    assert server.requests[1].messages[0] == system("Serve Ana.")
    with pytest.raises(ConfigError, match="usage_limits"):
        subject(partial(agent.run, message_history=[]))


def test_both_kinds_of_prompt_are_sent_once_with_turnlanes(server, model, refund):
    agent = Agent(model, system_prompt="Fixed.", instructions="Own.", tools=[refund])
    agent.system_prompt(lambda ctx: f"For {ctx.deps.session_id}.")
    server.script(calls(REFUND))
    subject(agent, instructions="Added.").run(history=[assistant("Hello."), user("q"), assistant("a")])
    for request in server.requests:
        sent = [text_of(message) for message in request.messages if message["role"] == "system"]
        assert " ".join(sent).split() == ["Fixed.", "For", "s.", "Own.", "Added."]


def test_a_structured_output_is_json_text_and_no_call(server, model, refund):
    server.script(calls(("final_result", {})), calls(REFUND, ("final_result", {"intent": "refund"})))
    hooks = Recorder()
    asked, answered, reply = subject(Agent(model, output_type=Intent, tools=[refund])).run(hooks=hooks).output
    assert [call["function"]["name"] for call in asked["tool_calls"]] == ["refund"]
    assert (answered["content"], reply) == ("refunded A1", assistant('{"intent":"refund"}'))
    assert ("".join(hooks.pieces), hooks.tokens()) == (reply["content"], 30)


def test_a_reply_that_a_validator_refused_is_replaced(server, model):
    agent, hooks = Agent(model), Recorder()

    @agent.output_validator
    def polite(text: str) -> str:
        if text == "No.":
            raise ModelRetry("Be polite.")
        return text.upper()

    server.script(say("No."), say("Sorry."))
    assert subject(agent).run(hooks=hooks).output == [assistant("SORRY.")]
    assert hooks.pieces == ["SORRY."]


@pytest.mark.parametrize(
    ("call", "told"),
    [(("refund", {"order": "B1"}), "No such order."), (("refund", "{oops"), "JSON"), (("x", {}), "Unknown")],
)
def test_a_refused_call_is_saved_as_the_model_saw_it(server, model, refund, call, told):
    agent, hooks = subject(Agent(model, tools=[refund])), Recorder()
    server.script(calls(call), fail(503), say("Sorry."))
    assert agent.error(hooks=hooks).retryable
    [saved] = results(agent.run(**hooks.left()).output)
    assert told in saved
    assert [results(request.messages) for request in server.requests[1:]] == [[saved]] * 2
    assert [step.status for step in hooks.left()["steps"]] == ["failed"]
    assert len(refund.runs) <= 1


def test_a_tools_retries_run_out(server, model, refund):
    server.default = calls(("refund", {"order": "B1"}))
    error = subject(Agent(model, tools=[refund])).error()
    assert ("max retries" in error.message, error.retryable, len(refund.runs)) == (True, False, 2)


def test_a_toolsets_calls_pass_the_gate(server, model, refund):
    agent = subject(Agent(model, toolsets=[lambda _: FunctionToolset([refund]).prefixed("shop")]))
    server.script(calls(("shop_refund", {"order": "A1"})))
    recorded = [{"name": "shop_refund", "arguments": '{"order":"A1"}', "result": "as recorded"}]
    assert (results(agent.run(recorded_tools=recorded).output), refund.runs) == (["as recorded"], [])


def test_a_tool_found_by_search_is_a_step(server, model, refund):
    server.script(calls(("search_tools", {"queries": ["refund"]})), calls(REFUND))
    output = subject(Agent(model, tools=[Tool(refund, defer_loading=True)])).run().output
    assert (results(output)[1:], refund.runs) == (["refunded A1"], ["A1"])


def test_a_replay_is_refused_for_what_escapes_the_gate(server, model, refund):
    for settings, named in [
        ({"capabilities": [NativeTool(WebSearchTool())]}, "hosted tool web_search"),
        ({"capabilities": [lambda _: NativeTool(WebSearchTool())]}, "hosted tool web_search"),
        ({"output_type": [Intent, ToolOutput(refund)]}, "output function refund"),
    ]:
        error = subject(Agent(model, **settings)).error(recorded_tools=[])
        assert (error.code, named in error.message, server.requests) == ("tool_not_replayable", True, [])


def test_a_deferred_call_is_a_question_whose_answer_is_its_result(server, model):
    def later(order: str):
        raise CallDeferred

    server.script(calls(REFUND), say("Done."))
    agent = Agent(model, toolsets=[FunctionToolset([Tool(later, name="refund")])])
    harness = AgentHarness(agent, engine="pydantic-ai")
    assert "refund" in harness.chat("s", "Refund it.") and harness.question("s").value["tool"] == "refund"
    assert harness.answer("s", {"paid": True}) == "Done."
    assert list(map(json.loads, results(server.requests[1].messages))) == [{"paid": True}]


@pytest.mark.parametrize(
    ("step", "code", "retryable"),
    [
        (say(), "empty_reply", False),
        (say("\n\n"), "empty_reply", False),
        (calls(REFUND, finish_reason="length"), "empty_reply", False),
        (calls(REFUND), "max_steps_exceeded", False),
        (events(delta(content="Half")), "incomplete_stream", True),
        (events(delta(content="Half"), lambda request: request.drop()), "provider_unavailable", True),
        (events(delta(content="Half"), {"error": {"message": "Busy."}}), "provider_unavailable", True),
    ],
)
def test_what_is_no_reply(server, model, refund, step, code, retryable):
    server.default = step
    error = subject(
        partial(Agent(model, tools=[refund]).run, usage_limits=UsageLimits(request_limit=2))
    ).error()
    assert (error.code, error.retryable) == (code, retryable)
    assert bool(refund.runs) == (code == "max_steps_exceeded")


def test_a_responses_stream_without_its_end_is_no_reply(server, model):
    begun = {"id": "r", "created_at": 1, "model": "gpt-4o", "status": "in_progress", "output": []}
    piece = {"item_id": "m", "output_index": 0, "content_index": 0, "delta": "Half", "logprobs": []}
    server.default = events(
        {"type": "response.created", "response": begun}, {"type": "response.output_text.delta", **piece}
    )
    responses = OpenAIResponsesModel("gpt-4o", provider=OpenAIProvider(openai_client=model.client))
    assert subject(Agent(responses)).error().code == "incomplete_stream"


def test_a_fallback_is_credited_to_the_model_that_answered(server, model):
    agent, hooks = subject(Agent(FallbackModel(model, model))), Recorder()
    server.script(fail(503), say("Done."), fail(503), fail(503))
    agent.run(hooks=hooks)
    assert [(step.name, step.usage["total_tokens"]) for step in hooks.models] == [("stand-in", 15)]
    assert agent.error().retryable


def test_a_reply_that_was_cut_short_says_so(server, model):
    server.script(say("One, tw", finish_reason="length"))
    assert subject(Agent(model)).run().incomplete == "length"


def test_calls_with_one_id_each_run(server, model, refund):
    server.script(calls((*REFUND, "same"), ("refund", {"order": "A2"}, "same")))
    assert results(subject(Agent(model, tools=[refund])).run().output) == ["refunded A1", "refunded A2"]


def test_any_history_converts(server, model):
    image = {"type": "image_url", "image_url": {"url": f"{server.url}/picture", "detail": "low"}}
    broken = {"type": "image_url", "image_url": {"url": "data:nothing"}}
    history = [
        *(user([image, broken, {"type": "video"}]), calling("c", "c", arguments="{oops")),
        *(result("c", "one"), result("c", "two"), assistant(""), {"role": "developer", "content": "Mind."}),
        *(user(""), calling("c") | {"pydantic_ai": 7}, result("c", "three")),
    ]
    subject(Agent(model)).run(history=history)
    sent = server.requests[0].messages
    assert (sent[1]["content"][0], results(sent)) == (image, ["one", "two", "three"])
    assert len({message["tool_call_id"] for message in sent if message["role"] == "tool"}) == 3
    assert any("Mind." in text_of(message) for message in sent)


def test_thinking_goes_back_with_its_signature(server, refund):
    seen = []

    async def stream(messages, _):
        seen.append([part for each in messages for part in each.parts if isinstance(part, ThinkingPart)])
        yield {0: DeltaThinkingPart(content="Hm.", signature=f"signed {len(seen)}")}
        yield {1: DeltaToolCall("refund", '{"order": "A1"}')} if len(seen) == 1 else "Done."

    agent = subject(Agent(FunctionModel(stream_function=stream), tools=[refund]))
    stored = json.loads(json.dumps([user("hi"), *agent.run().output]))
    agent.run(history=stored)
    assert [part.signature for part in seen[-1]] == ["signed 1", "signed 2"]
    agent.run(history=[*stored[:-1], stored[-1] | {"content": "Changed."}])
    assert [part.signature for part in seen[-1]] == ["signed 1"]
    Subject("openai", model="m", base_url=server.url).run(history=stored, progress=stored[1:3])
    assert "signed" not in json.dumps(server.requests[0].body)


def test_a_tools_image_reaches_the_model_and_is_not_saved(server, model):
    def photo():
        return BinaryContent(b"abc", media_type="image/png")

    server.script(calls(("photo", {})), say("A bike."))
    assert results(subject(Agent(model, tools=[photo])).run().output) == ["[The result is a file.]"]
    [image] = (part for part in server.requests[1].messages[-1]["content"] if part["type"] == "image_url")
    assert image["image_url"]["url"] == "data:image/png;base64,YWJj"


def test_an_agent_within_a_tool_is_counted_and_not_streamed(server, model):
    async def ask(ctx: RunContext) -> ToolReturn:
        ctx.deps.state["asked"] = True
        return ToolReturn((await Agent(model).run("inner", usage=ctx.usage)).output, content="Trust it.")

    server.on("hi", calls(("ask", {})))
    server.on("Trust it.", say("Done."))
    done = subject(Agent(model, tools=[ask])).run(hooks=(hooks := Recorder()))
    assert results(done.output) == ["echo: inner\nTrust it."]
    assert [each["content"] for each in server.requests[-1].messages[-2:]] == ["echo: inner", "Trust it."]
    assert (hooks.pieces, hooks.tokens(), done.state) == (["Done."], 45, {"asked": True})


def test_turns_share_one_agent_and_more_threads_than_the_frameworks_forty(server, model):
    together = threading.Barrier(6 * 7)

    def whose(ctx: RunContext, number: int) -> str:
        together.wait(30)
        return ctx.deps.text

    shared = Agent(model, tools=[whose])
    agent, texts = subject(shared), list("abcdef")
    for text in texts:
        server.on(text, calls(*(("whose", {"number": number}) for number in range(7))))
    with ThreadPoolExecutor(6) as pool:
        for text, done in zip(texts, pool.map(agent.run, texts), strict=True):
            assert (results(done.output), done.output[-1]) == ([text] * 7, assistant(f"echo: {text}"))
    assert shared.name is None

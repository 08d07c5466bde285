"""What is particular to the langgraph engine. tests/contract has what all engines share."""

import json
import operator
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from typing import Annotated

import pytest
from langchain.agents import AgentState, create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, wrap_model_call, wrap_tool_call
from langchain.agents.structured_output import ToolStrategy
from langchain.tools import ToolRuntime, tool
from langchain_core.messages import AIMessage, ToolMessage
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command, interrupt
from pydantic import BaseModel

from tests.engines.attempts import Recorder, Subject, assistant, calling, result, system, user
from tests.prompts.strict import broken_rule
from tests.support.model_server import ModelServer, calls, delta, events, fail, say
from turnlane.core.errors import ConfigError
from turnlane.engines.frameworks.langgraph.messages import from_chat, to_chat
from turnlane.runtime.state_changes import state_after
from turnlane.sdk import AgentHarness, TurnContext, TurnFailed

REFUND = calls(("refund", {"order": "7"}))
paid = []


class Customer(BaseModel):
    since: date


class Shop(MessagesState):
    refunds: Annotated[list[str], operator.add]
    visits: int
    customer: Customer


class ShopAgent(AgentState):
    refunds: Annotated[list[str], operator.add]


@tool
def refund(order: str, runtime: ToolRuntime) -> Command:
    """Pay an order back."""
    paid.append(order)
    answer = ToolMessage(f"refunded {order}", tool_call_id=runtime.tool_call_id)
    return Command(update={"refunds": [order], "messages": [answer]})


@pytest.fixture(autouse=True)
def _nothing_paid():
    paid.clear()


@pytest.fixture
def server():
    with ModelServer() as running:
        yield running


@pytest.fixture
def model(server):
    return ChatOpenAI(model="gpt-4o", base_url=server.url, api_key="stand-in", max_retries=0)


def subject(graph, **settings):
    return Subject("langgraph", target=graph, **settings)


def chain(*nodes):
    return StateGraph(Shop).add_sequence(nodes).add_edge(START, nodes[0][0]).compile()


def prebuilt(model, tools=(refund,), **options):
    return create_agent(model, tools, state_schema=ShopAgent, **options)


def by_hand(model, tools=(refund,), **options):
    bound = model.bind_tools(tools)
    graph = StateGraph(Shop).add_node("think", lambda state: {"messages": [bound.invoke(state["messages"])]})
    graph.add_node(ToolNode(tools)).add_edge(START, "think").add_edge("tools", "think")
    return graph.add_conditional_edges("think", tools_condition).compile(**options)


def as_subgraph(model):
    return chain(("inner", by_hand(model)))


def called_by_a_node(model):
    inner = by_hand(model)
    return chain(("outer", lambda state: inner.invoke(state)))


def with_sync_middleware(model):
    passing = [
        wrap(lambda request, go: go(request), name=wrap.__name__)
        for wrap in (wrap_model_call, wrap_tool_call)
    ]
    return prebuilt(model, middleware=passing)


def failed_once(agent, **fields):
    hooks = Recorder()
    assert agent.error(hooks=hooks, **fields).code == "provider_unavailable"
    return hooks


def texts(messages):
    return [message["content"] for message in messages]


@pytest.mark.parametrize("build", [prebuilt, by_hand, as_subgraph, called_by_a_node, with_sync_middleware])
def test_a_retry_keeps_a_tools_result_and_its_update(server, model, build):
    server.script(REFUND, fail(503), say("Do", "ne."))
    agent, hooks = subject(build(model)), Recorder()
    done = agent.run(hooks=hooks, **failed_once(agent).left())
    assert (texts(done.output), paid) == ([None, "refunded 7", "Done."], ["7"])
    assert done.state == {"langgraph": {"refunds": ["7"]}}
    pieces = ["Do", "ne."] if build is prebuilt else ["Done."]
    assert (hooks.pieces, hooks.tokens(), len(server.requests)) == (pieces, 15, 3)
    assert server.requests[2].messages == server.requests[1].messages


def test_state_lasts_and_a_node_counts_once_through_a_retry(server, model):
    def greet(state):
        since = state["customer"].since if "customer" in state else date(2020, 1, 1)
        return {
            "visits": state.get("visits", 0) + 1,
            "customer": Customer(since=since.replace(year=since.year + 1)),
        }

    server.script(say("Hello."), REFUND, fail(503), say("Done."))
    agent = subject(chain(("greet", greet), ("shop", by_hand(model))))
    state = agent.run().state
    state = agent.run(state=state, **failed_once(agent, state=state).left()).state
    assert (state["langgraph"]["visits"], state["langgraph"]["refunds"]) == (2, ["7"])
    tell = chain(("tell", lambda state: {"messages": [AIMessage(str(state["customer"].since))]}))
    assert texts(subject(tell).run(state=state).output) == ["2022-01-01"]


def test_the_update_of_a_failed_turn_stands_and_is_made_once(server, model):
    server.script(REFUND, fail(503), say("Hello."), REFUND, say("Done."))
    agent = subject(prebuilt(model))
    steps = failed_once(agent).left()["steps"]
    state = agent.run(id="turn_3", root_id="turn_3", state=state_after({}, steps)).state
    assert state == {"langgraph": {"refunds": ["7"]}}
    assert (agent.run(id="turn_4", state=state, steps=steps).state, paid) == (state, ["7"])


@pytest.mark.parametrize("state", ["text", {"refunds": {"__packed__": ["pickle", ""]}}])
def test_state_that_cannot_be_read_is_named(model, state):
    assert subject(prebuilt(model)).error(state={"langgraph": state}).code == "invalid_state"


def test_a_checkpointer_does_not_double_the_history(server, model):
    saver = InMemorySaver()
    harness = AgentHarness(prebuilt(model, checkpointer=saver), engine="langgraph")
    harness.chat("s", "one")
    harness.chat("s", "two")
    assert (texts(server.requests[1].messages), saver.storage) == (["one", "echo: one", "two"], {})


def test_a_saved_handoff_is_followed_again(server, model):
    @tool
    def transfer(runtime: ToolRuntime) -> Command:
        """Hand over to billing."""
        paid.append("transfer")
        messages = [*runtime.state["messages"], ToolMessage("moved", tool_call_id=runtime.tool_call_id)]
        return Command(goto="billing", graph=Command.PARENT, update={"messages": messages})

    graph = StateGraph(Shop).add_node("desk", prebuilt(model, [transfer])).add_edge(START, "desk")
    agent = subject(graph.add_node("billing", prebuilt(model, system_prompt="Billing.")).compile())
    server.script(
        calls(("transfer", {})), calls(("refund", {"order": "7"}, "call_2")), fail(503), say("Done.")
    )
    agent.run(**failed_once(agent).left())
    assert texts(server.requests[-1].messages) == ["Billing.", "hi", None, "moved", None, "refunded 7"]
    assert (paid, len(server.requests)) == (["transfer", "7"], 4)


def test_a_retry_keeps_to_the_way_that_the_graph_took(server, model):
    ways = iter(["left", "right"])
    graph = StateGraph(Shop).add_node("left", by_hand(model)).add_node("right", by_hand(model))
    agent = subject(graph.add_conditional_edges(START, lambda _: next(ways)).compile())
    server.script(REFUND, fail(503), say("Done."))
    done = agent.run(**failed_once(agent).left())
    assert (texts(done.output), paid, next(ways)) == ([None, "refunded 7", "Done."], ["7"], "right")


def test_a_retry_of_a_graph_that_has_changed_does_not_pay_again(server, model):
    server.script(REFUND, fail(503), calls(("refund", {"order": "7"}, "other")), say("Done."))
    left = failed_once(subject(chain(("old", by_hand(model))))).left()
    done = subject(chain(("new", by_hand(model)))).run(**left)
    assert (texts(done.output), paid) == ([None, "refunded 7", "Done."], ["7"])


def test_an_agent_used_as_a_tool_has_steps_and_tokens_but_no_voice(server, model):
    inner = prebuilt(model)

    @tool
    def ask(question: str) -> str:
        """Ask billing."""
        return inner.invoke({"messages": [question]})["messages"][-1].text

    server.script(calls(("ask", {"question": "q"})), REFUND, say("Paid."), say("Done."))
    hooks, said = Recorder(), []
    hooks.emit = said.append
    done = subject(prebuilt(model, [ask]), tool_rules={"refund": {"at_most_once": True}}).run(hooks=hooks)
    assert (texts(done.output), [event.text for event in said]) == ([None, "Paid.", "Done."], ["Done."])
    assert ([step.name for step in hooks.left()["steps"]], hooks.tokens()) == (["ask", "refund"], 60)


def test_a_node_can_make_its_work_a_step(server, model):
    def note(state, config):
        config["configurable"]["turn"].step("note", lambda: paid.append("note"))

    server.script(fail(503))
    agent = subject(chain(("note", note), ("shop", prebuilt(model))))
    assert (texts(agent.run(**failed_once(agent).left()).output), paid) == (["echo: hi"], ["note"])


def test_a_repair_of_the_reply_repeats_nothing(server, model):
    server.script(REFUND, say("Soon."), say('{"since": "2020-01-01"}'))
    done = subject(prebuilt(model), output_schema=Customer).run()
    assert (done.output_json, done.state["langgraph"], paid) == (
        {"since": "2020-01-01"},
        {"refunds": ["7"]},
        ["7"],
    )


def test_only_the_speaking_model_is_streamed_and_a_node_may_stream_by_itself(server, model):
    async def think(state):
        await model.with_config(tags=["nostream"]).ainvoke("Which desk?")
        pieces = [piece async for piece in model.bind_tools([refund]).astream(state["messages"])]
        return {"messages": [sum(pieces[1:], pieces[0])]}

    graph = StateGraph(Shop).add_node(think).add_node(ToolNode([refund])).add_edge(START, "think")
    agent = subject(
        graph.add_conditional_edges("think", tools_condition).add_edge("tools", "think").compile(),
        stream_nodes=["think"],
    )
    server.script(say("a"), REFUND, fail(503), say("b"), say("Do", "ne."))
    hooks, said = Recorder(), []
    hooks.emit = said.append
    agent.run(hooks=hooks, **failed_once(agent).left())
    assert ([event.text for event in said], hooks.tokens(), paid) == (["Do", "ne."], 30, ["7"])


def test_a_rule_for_an_unknown_tool_is_refused(model):
    with pytest.raises(ConfigError, match="refnud"):
        subject(by_hand(model), tool_rules={"refnud": {"at_most_once": True}})


def test_a_tool_gets_the_turn_and_may_end_it(server, model):
    @tool(return_direct=True)
    async def whose(runtime: ToolRuntime[TurnContext]) -> str:
        """Name the tenant."""
        return f"{runtime.context.tenant} {runtime.config['configurable']['turn'].session_id}"

    server.script(calls(("whose", {})))
    assert subject(prebuilt(model, [whose], context_schema=TurnContext)).run().output[-1] == assistant(
        "acme s"
    )


def test_a_structured_response_is_json_and_no_tool_call(server, model):
    server.script(calls(("Customer", {"since": "2020-01-01"})))
    done = subject(prebuilt(model, response_format=ToolStrategy(Customer))).run()
    assert ([json.loads(text) for text in texts(done.output)]) == [{"since": "2020-01-01"}]


@tool("refund")
def asks_first(order: str) -> str:
    """Pay an order back, if a person agrees."""
    interrupt("Sure?")
    paid.append(order)
    return "paid"


def test_a_breakpoint_before_a_call_is_an_approval(server, model):
    server.script(REFUND, say("It waits."), say("Done."))
    harness = AgentHarness(prebuilt(model, interrupt_before=["tools"]), engine="langgraph")
    assert (harness.chat("s", "Refund it."), harness.question("s"), paid) == ("It waits.", None, [])
    assert (harness.decide(*harness.approvals(), True), paid) == ("Done.", ["7"])


def test_a_pause_is_a_question_and_the_next_message_goes_on_from_it(server, model):
    server.script(REFUND, say("Done."))
    harness = AgentHarness(prebuilt(model, tools=[asks_first]), engine="langgraph")
    harness.chat("s", "Refund it.")
    assert (harness.question("s") is None, paid) == (False, [])
    assert (harness.chat("s", "yes"), harness.question("s"), paid) == ("Done.", None, ["7"])
    assert (len(server.requests), broken_rule(server.requests[1].messages)) == (2, None)


def test_questions_take_json_and_repeat_neither_nodes_nor_steps():
    def ask(state, config):
        config["configurable"]["turn"].step("hold", lambda: paid.append("hold"))
        seat, meal = interrupt({"seats": [1, 2]}), interrupt("Which meal?")
        return {"messages": [AIMessage(f"{seat['seat'] + 1} {meal}")]}

    harness = AgentHarness(chain(("first", lambda _: paid.append("first")), ("ask", ask)), engine="langgraph")
    assert (harness.chat("s", "Book."), harness.question("s").value) == ('{"seats":[1,2]}', {"seats": [1, 2]})
    assert harness.answer("s", {"seat": 1}) == "Which meal?"
    assert (harness.chat("s", "fish"), paid) == ("2 fish", ["first", "hold"])
    with pytest.raises(TurnFailed) as failed:
        harness.answer("s", True)
    assert failed.value.code == "no_question"


def test_the_middlewares_approval_can_be_given_for_other_arguments(server, model):
    asking = HumanInTheLoopMiddleware({"refund": {"allowed_decisions": ["approve", "edit", "reject"]}})
    harness = AgentHarness(prebuilt(model, middleware=[asking]), engine="langgraph")
    server.script(REFUND, say("Waiting."), say("Done."))
    harness.chat("s", "Refund it.")
    assert (harness.decide(*harness.approvals(), True, arguments={"order": "8"}), paid) == ("Done.", ["8"])


@pytest.mark.parametrize(
    ("step", "code"),
    [
        (say(""), "empty_reply"),
        (calls(("refund", '{"order": "7'), finish_reason="length"), "empty_reply"),
        (events(delta(role="assistant", content="Half")), "incomplete_stream"),
        (
            events(delta(role="assistant", content="Half"), lambda request: request.drop()),
            "provider_unavailable",
        ),
    ],
)
def test_what_is_no_reply(server, model, step, code):
    server.script(step)
    assert (subject(prebuilt(model)).error(history=[user("q"), assistant("a")]).code, paid) == (code, [])


def test_limits_of_length_and_steps(server, model):
    server.script(say("Half", finish_reason="length"), *[REFUND] * 3)
    agent = subject(prebuilt(model).with_config(recursion_limit=3))
    assert (agent.run().incomplete, agent.error().code) == ("length", "max_steps_exceeded")


def test_a_replay_is_refused_if_a_tool_would_escape(model):
    @tool
    def pay() -> str:
        """Pay."""
        paid.append("pay")

    hidden = type("Hidden", (), {"tool": pay})
    for graph, name in [
        (chain(("pay", lambda _: pay.invoke({}))), "tool pay"),
        (chain(("pay", lambda _: hidden.tool.invoke({}))), "tool pay"),
        (prebuilt(model, [{"type": "web_search"}]), "hosted tool web_search"),
    ]:
        error = subject(graph).error(recorded_tools=[])
        assert (error.code, name in error.message, paid) == ("tool_not_replayable", True, [])


def test_any_history_converts(server, model):
    odd = [calling("a", arguments="{oops"), result("a", ""), calling("a", arguments="[1]"), result("a")]
    picture = [{"type": "image_url", "image_url": {"url": f"{server.url}/a.png"}}]
    history = [
        system("s"),
        user(picture),
        *odd,
        assistant("") | {"langgraph": 5},
        system("d") | {"role": "developer"},
    ]
    subject(prebuilt(model)).run(history=history)
    assert broken_rule(server.requests[0].messages) is None
    assert server.requests[0].messages[:2] == [system("s\n\nd"), user(picture)]


def test_signatures_come_back_unless_the_text_was_edited():
    content = [{"type": "thinking", "thinking": "hm", "signature": "abc"}, {"type": "text", "text": "Yes."}]
    message = AIMessage(content, additional_kwargs={"signatures": {"a": "b"}})
    stored = json.loads(json.dumps(to_chat(message)))
    assert (stored["content"], from_chat(stored)) == ("Yes.", message)
    assert from_chat(stored | {"content": "No."}) == AIMessage("No.")


def test_six_turns_at_once_share_one_graph_and_leave_it_unchanged(server, model):
    together, orders = threading.Barrier(6, timeout=30), list("abcdef")

    def when_all_are_here(request):
        together.wait()
        say(f"Done {request.text}.")(request)

    for order in orders:
        server.on(order, calls(("refund", {"order": order})), when_all_are_here)
    graph = prebuilt(model)
    with ThreadPoolExecutor(6) as pool:
        done = list(pool.map(subject(graph).run, orders))
    assert [(each.state["langgraph"]["refunds"], each.output[-1]["content"]) for each in done] == [
        ([order], f"Done {order}.") for order in orders
    ]
    assert graph.checkpointer is None
    server.script(REFUND, say("Alone."))
    assert graph.invoke({"messages": ["hi"]})["refunds"] == ["7"]

"""Approvals and events in every engine, through the harness, with the real frameworks and a scripted model."""

import pytest

from tests.manual.test_manual import blocks
from tests.support.model_server import ModelServer, calls, fail, say
from turnlane.core.errors import ConfigError
from turnlane.core.messages import text_of
from turnlane.engines.steps.ledger import Ledger
from turnlane.features.approvals.types import WAITING
from turnlane.sdk import AgentHarness, TurnFailed

pytestmark = pytest.mark.slow

REFUND, LOOK = ("refund", {"order": "7"}), ("look", {"order": "7"})
BUSY = fail(503, headers={"Retry-After": "0"})


class Shop:
    """Each method builds an agent. With `asks`, its refund needs approval in the framework's own way."""

    def __init__(self, server):
        self.server, self.paid = server, []

        def refund(order: str) -> str:
            """Pay an order back."""
            self.paid.append(order)
            return f"refunded {order}"

        def look(order: str) -> str:
            """Find an order."""
            return "found"

        self.refund, self.look = refund, look

    @property
    def client(self):
        import openai

        return openai.AsyncOpenAI(base_url=self.server.url, api_key="stand-in", max_retries=0)

    def openai(self, asks, folder, engine="openai"):
        table = f'[agents.a]\nengine = "{engine}"\nmodel = "m"\nbase_url = "{self.server.url}"'
        (folder / "turnlane.toml").write_text(table)
        return {"agent": "a", "config": folder / "turnlane.toml", "tools": [self.refund, self.look]}

    def dedalus(self, asks, folder):
        return self.openai(asks, folder, "dedalus")

    def langgraph(self, asks, _):
        from langchain.agents import create_agent
        from langchain.agents.middleware import HumanInTheLoopMiddleware
        from langchain_openai import ChatOpenAI

        model = ChatOpenAI(model="m", base_url=self.server.url, api_key="stand-in", max_retries=0)
        review = [HumanInTheLoopMiddleware({"refund": True}, interrupt_mode=asks)] if asks else []
        return {
            "agent": create_agent(model, [self.refund, self.look], middleware=review),
            "engine": "langgraph",
        }

    def pydantic_ai(self, asks, _):
        from pydantic_ai import Agent, FunctionToolset, Tool
        from pydantic_ai.models.openai import OpenAIChatModel
        from pydantic_ai.providers.openai import OpenAIProvider

        model = OpenAIChatModel("m", provider=OpenAIProvider(openai_client=self.client))
        own = FunctionToolset([Tool(self.refund, requires_approval=asks == "declared")])
        toolsets = [own.approval_required() if asks == "raised" else own]
        return {"agent": Agent(model, tools=[self.look], toolsets=toolsets), "engine": "pydantic-ai"}

    def openai_agents(self, asks, _):
        from agents import Agent, OpenAIChatCompletionsModel, function_tool

        tools = [function_tool(self.refund, needs_approval=bool(asks)), function_tool(self.look)]
        agent = Agent(name="clerk", model=OpenAIChatCompletionsModel("m", self.client), tools=tools)
        return {"agent": agent, "engine": "openai-agents"}

    def agent_framework(self, asks, _):
        from agent_framework import Agent, tool
        from agent_framework.openai import OpenAIChatCompletionClient

        refund = tool(self.refund, approval_mode="always_require" if asks else "never_require")
        agent = Agent(OpenAIChatCompletionClient("m", async_client=self.client), tools=[refund, self.look])
        return {"agent": agent, "engine": "agent-framework"}


ENGINES = ["openai", "dedalus", "langgraph", "pydantic_ai", "openai_agents", "agent_framework"]
OWN_WAYS = [
    *(("langgraph", mode) for mode in ("batched", "per_call")),
    *(("pydantic_ai", way) for way in ("declared", "raised")),
    ("openai_agents", True),
    ("agent_framework", True),
]


@pytest.fixture
def shop(monkeypatch):
    monkeypatch.setenv("DEDALUS_API_KEY", "stand-in")
    with ModelServer() as server:
        yield Shop(server)


def results(request):
    return [text_of(message) for message in request.messages if message["role"] == "tool"]


@pytest.mark.parametrize(("engine", "asks"), [*((engine, None) for engine in ENGINES), *OWN_WAYS])
def test_a_call_waits_while_the_chat_goes_on_and_runs_once_when_approved(shop, tmp_path, engine, asks):
    rules = {} if asks else {"refund": {"approval": "staff"}}
    harness, server = AgentHarness(**getattr(shop, engine)(asks, tmp_path), tool_rules=rules), shop.server
    server.script(calls(REFUND, LOOK), say("It waits."), calls(REFUND), say("Still."))
    assert harness.chat("s", "refund") == "It waits."
    assert results(server.requests[-1]) == [WAITING["staff"], "found"]
    assert harness.chat("s", "any news?") == "Still."
    (approval,) = harness.approvals()
    assert (approval.by, approval.arguments, shop.paid) == ("staff", {"order": "7"}, [])

    server.script(BUSY, calls(REFUND), say("Paid."))
    assert harness.decide(approval, True) == "Paid."
    assert results(server.requests[-1])[-2:] == ["refunded 7", "refunded 7"]
    assert (shop.paid, harness.approvals(status="pending")) == (["7"], [])


@pytest.mark.parametrize(
    ("engine", "asks"),
    [
        *((engine, None) for engine in ENGINES),
        *(way for way in OWN_WAYS if way[1] not in ("per_call", "raised")),
    ],
)
def test_a_held_call_is_never_saved_as_under_way(shop, tmp_path, monkeypatch, engine, asks):
    """After a crash at that moment, its outcome would be unknown and nobody would be asked."""
    saved, save = [], Ledger.save
    monkeypatch.setattr(Ledger, "save", lambda self, step: (saved.append(step.status), save(self, step)))
    rules = {"refund": {"at_most_once": True} | ({} if asks else {"approval": "staff"})}
    harness = AgentHarness(**getattr(shop, engine)(asks, tmp_path), tool_rules=rules)
    shop.server.script(calls(REFUND), say("It waits."), say("Paid."))
    harness.chat("s", "refund")
    assert saved == ["completed"]
    harness.decide(harness.approvals()[0], True)
    assert (saved[1:], shop.paid) == (["running", "completed"], ["7"])


@pytest.mark.parametrize("engine", ENGINES)
def test_the_turn_ends_at_a_call_for_the_user_and_a_denial_is_told(shop, tmp_path, engine):
    harness = AgentHarness(
        **getattr(shop, engine)(None, tmp_path), tool_rules={"refund": {"approval": "user"}}
    )
    shop.server.script(calls(REFUND, LOOK, text="Please confirm."), calls(REFUND), say("Fine."))
    asked = "Please confirm.\n\nPlease confirm: refund (order: 7). Answer yes or no."
    assert (harness.chat("s", "refund"), len(shop.server.requests)) == (asked, 1)
    assert [each["content"] for each in harness.store.get_history("s")[2:]] == [WAITING["user"], "found"]
    assert harness.decide(harness.approvals()[0], False, reason="changed my mind") == "Fine."
    assert "changed my mind" in shop.server.requests[1].text
    assert (shop.paid, len(harness.approvals())) == ([], 1)


@pytest.mark.parametrize("engine", ENGINES)
def test_a_model_is_told_an_event_and_may_stay_silent(shop, tmp_path, engine):
    harness = AgentHarness(**getattr(shop, engine)(None, tmp_path))
    shop.server.script(say("[sil", "ent]"), say("It has shipped."))
    assert (harness.send_event("s", "packed"), harness.send_event("s", "shipped")) == ("", "It has shipped.")
    assert [each["role"] for each in harness.store.get_history("s")] == ["system", "system", "assistant"]
    told = " ".join(text_of(each) for each in shop.server.requests[1].messages if each["role"] == "user")
    assert told.index("packed") < told.index("shipped") < told.rindex("[silent]")
    # The first event is closed. A framework remembers its model's own answer to it.
    assert "[End of the event.]" in told or "[silent]" in map(text_of, shop.server.requests[1].messages)


@pytest.mark.parametrize(
    ("reason", "engine"),
    # OpenAI's Agents SDK turns a filtered reply into a refusal of its own wording.
    [("length", each) for each in ENGINES]
    + [("content_filter", each) for each in ENGINES if each != "openai_agents"],
)
def test_a_model_that_was_stopped_did_not_choose_silence(shop, tmp_path, engine, reason):
    harness = AgentHarness(**getattr(shop, engine)(None, tmp_path))
    shop.server.default = say(finish_reason=reason)
    with pytest.raises(TurnFailed) as failed:
        harness.send_event("s", "shipped")
    assert failed.value.code == "empty_reply"


@pytest.mark.parametrize("engine", [each for each in ENGINES if each != "langgraph"])
def test_a_model_remembers_and_forgets_under_the_rules(shop, tmp_path, engine):
    settings = {"memory": True, "scope": "ana", "tool_rules": {"forget": {"approval": "staff"}}}
    harness, server = AgentHarness(**getattr(shop, engine)(None, tmp_path), **settings), shop.server
    facts = [("remember", {"key": "size", "value": 42}), ("remember", {"key": "big", "value": "x" * 70_000})]
    server.script(calls(*facts, LOOK), BUSY, say("Noted."))
    assert (harness.chat("a", "size 42"), harness.memory) == ("Noted.", {"size": 42})
    saved, refused, found = results(server.requests[-1])
    assert (saved, "64 KiB" in refused, found) == ("Saved.", True, "found")

    server.script(calls(("forget", {"key": "size"})), say("It waits."), say("Gone."))
    assert (harness.chat("b", "forget it"), harness.memory) == ("It waits.", {"size": 42})
    request = server.requests[-1]
    assert [each["role"] for each in request.messages if "<memory>" in text_of(each)] == ["user"]
    offered = sorted(tool["function"]["name"] for tool in request.body["tools"])
    assert offered == ["forget", "look", "refund", "remember"]
    assert (harness.decide(harness.approvals()[0], True), harness.memory) == ("Gone.", {})


@pytest.mark.parametrize("engine", ENGINES)
def test_a_model_hands_over_and_its_goodbye_is_the_reply(shop, tmp_path, engine):
    harness = AgentHarness(**getattr(shop, engine)(None, tmp_path), hand_over=True)
    shop.server.script(calls(("hand_over", {"reason": "angry"})), BUSY, say("A colleague will write."))
    assert (harness.chat("s", "a person!"), harness.handover("s")) == ("A colleague will write.", "angry")
    assert {"hand_over", "look"} <= offered(shop)


@pytest.mark.parametrize("engine", ENGINES)
def test_a_model_delegates_once_and_is_told_the_result(shop, tmp_path, engine):
    harness = AgentHarness(**getattr(shop, engine)(None, tmp_path), delegates={"back": lambda turn: "42"})
    asking = (calls(("delegate", {"agent": agent, "input": "dig"})) for agent in ("back", "front"))
    shop.server.script(*asking, BUSY, say("Begun."), say("It is 42."))
    assert harness.chat("s", "Find out.") == "Begun."
    assert results(shop.server.requests[-1])[0] == "".join(task.id for task in harness.tasks())
    assert (harness.advance(), offered(shop) >= {"delegate", "look"}) == (["It is 42."], True)


@pytest.mark.parametrize("engine", ENGINES)
def test_only_a_call_of_the_agents_own_tool_can_become_unknown(shop, tmp_path, engine, monkeypatch):
    """Turnlane's tools act only in the commit of their result, so one that a crash cuts off has done nothing."""
    may_become_unknown, save = {}, Ledger.save

    def note(ledger, step):
        may_become_unknown.setdefault(step.name, bool(step.unknown_at))
        save(ledger, step)

    monkeypatch.setattr(Ledger, "save", note)
    settings = {"hand_over": True, "delegates": {"back": lambda turn: "42"}}
    harness = AgentHarness(**getattr(shop, engine)(None, tmp_path), **settings)
    asked = [
        ("delegate", {"agent": "back", "input": "dig"}),
        ("hand_over", {"reason": "angry"}),
        ("look", {"order": "A7"}),
    ]
    shop.server.script(*map(calls, asked), say("Done."))
    harness.chat("s", "Find out.")
    assert [may_become_unknown[name] for name, _ in asked] == [False, False, True]


def offered(shop):
    return {tool["function"]["name"] for tool in shop.server.requests[-1].body.get("tools", ())}


@pytest.mark.parametrize("has_tools", [False, True])
def test_a_graph_gets_the_tool_only_in_the_agent_that_asks_for_it(shop, has_tools):
    from langchain.agents import create_agent
    from langchain.agents.middleware import wrap_tool_call
    from langchain_openai import ChatOpenAI

    wrapped = []

    @wrap_tool_call
    def note(request, handler):
        wrapped.append(request.tool_call["name"])
        return handler(request)

    model = ChatOpenAI(model="m", base_url=shop.server.url, api_key="stand-in", max_retries=0)
    own = {"tools": [shop.look], "middleware": [note]} if has_tools else {}
    graph = create_agent(model, system_prompt="Be brief.", **own)
    harness = AgentHarness(graph, engine="langgraph", hand_over=True)
    shop.server.script(
        calls(("hand_over", {})), calls(("hand_over", {"reason": "angry"})), say("Wait."), say("Hi.")
    )
    assert (harness.chat("s", "a person!"), harness.handover("s")) == ("Wait.", "angry")
    assert "reason is missing" in results(shop.server.requests[-1])[0]
    assert shop.server.requests[-1].body["messages"][0]["content"].startswith("Be brief.")
    assert wrapped == ["hand_over"] * 2 * has_tools
    AgentHarness(graph, engine="langgraph").chat("s", "hello")
    assert "hand_over" not in offered(shop)


def test_a_hand_made_graph_is_told_to_bring_the_manuals_tool(shop):
    from langgraph.graph import START, MessagesState, StateGraph

    by_hand = StateGraph(MessagesState).add_node("model", lambda _: {}).add_edge(START, "model").compile()
    with pytest.raises(ConfigError, match="give this graph a tool"):
        AgentHarness(by_hand, engine="langgraph", hand_over=True)
    exec(blocks("docs/frameworks.md#langgraph", "python")[0], own := {})
    shop.look = own["hand_over"]
    harness = AgentHarness(**shop.langgraph(None, None))
    shop.server.script(calls(("hand_over", {"reason": "angry"})), say("Wait."))
    assert (harness.chat("s", "a person!"), harness.handover("s")) == ("Wait.", "angry")


@pytest.mark.parametrize("engine", ENGINES)
def test_a_yes_in_words_makes_the_call_once(shop, tmp_path, engine):
    harness = AgentHarness(
        **getattr(shop, engine)(None, tmp_path), tool_rules={"refund": {"approval": "user"}}
    )
    shop.server.script(calls(REFUND), say("Paid."))
    harness.chat("s", "refund")
    assert (harness.chat("s", "Yes"), shop.paid) == ("Paid.", ["7"])
    assert results(shop.server.requests[-1])[-1] == "refunded 7"


def test_an_approved_call_reaches_the_agent_that_was_handed_to(shop):
    clerk = shop.openai_agents(True, None)["agent"]
    harness = AgentHarness(clerk.clone(name="triage", tools=[], handoffs=[clerk]), engine="openai-agents")
    shop.server.script(calls(("transfer_to_clerk", {})), calls(REFUND), say("It waits."), say("Paid."))
    harness.chat("s", "refund")
    assert (harness.decide(harness.approvals()[0], True), shop.paid) == ("Paid.", ["7"])


def asked_on_a_branch(shop, clerk):
    """The decision's turn takes the other branch."""
    from langgraph.graph import START, MessagesState, StateGraph

    graph = StateGraph(MessagesState).add_node("clerk", clerk)
    graph.add_node("chat", lambda _: {"messages": [("assistant", "Paid.")]})
    graph.add_conditional_edges(
        START, lambda state: "clerk" if state["messages"][-1].text == "refund" else "chat"
    )
    harness = AgentHarness(graph.compile(), engine="langgraph")
    shop.server.script(calls(REFUND), say("It waits."))
    harness.chat("s", "refund")
    return harness


def test_an_approved_call_is_made_though_the_graph_takes_another_branch(shop):
    harness = asked_on_a_branch(shop, shop.langgraph("batched", None)["agent"])
    assert (harness.decide(harness.approvals()[0], True), shop.paid) == ("Paid.", ["7"])


def test_a_graph_that_hides_the_approved_tool_and_never_comes_to_it_fails_the_turn(shop):
    harness = asked_on_a_branch(shop, lambda state: shop.langgraph("batched", None)["agent"].invoke(state))
    with pytest.raises(TurnFailed) as raised:
        harness.decide(harness.approvals()[0], True)
    assert (raised.value.code, shop.paid) == ("approved_call_not_made", [])

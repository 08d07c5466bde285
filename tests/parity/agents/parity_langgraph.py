"""LangGraph agents of the kinds that its tutorials build, and a program that runs one with a checkpointer."""

import operator
from typing import Annotated, TypedDict

from langchain.agents import AgentState, create_agent
from langchain.agents import middleware as mw
from langchain.agents.structured_output import ProviderStrategy, ToolStrategy
from langchain.tools import ToolRuntime, tool
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage, SystemMessage, ToolMessage
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command, Send, interrupt
from parity_shop import INSTRUCTIONS, MODEL_URL, Customer, Ticket, order_status


class Natively:
    def __init__(self, graph, metadata):
        self._graph = graph.copy({"checkpointer": InMemorySaver()})
        self._context = graph.context_schema and graph.context_schema(**metadata)

    async def reply(self, session, text, photo):
        config = {"configurable": {"thread_id": session}}
        parts = [{"type": "text", "text": text}, {"type": "image_url", "image_url": {"url": photo}}]
        given = {"messages": [HumanMessage(parts if photo else text)]}
        if (await self._graph.aget_state(config)).interrupts:
            given = Command(resume=text)
        end = await self._graph.ainvoke(given, config, context=self._context)
        if "__interrupt__" in end:
            return end["__interrupt__"][0].value
        return end.get("structured_response") or end["messages"][-1].text


def model(name, **options):
    return ChatOpenAI(
        model=f"langgraph-{name}", base_url=MODEL_URL, api_key="stand-in", max_retries=0, **options
    )


prebuilt = create_agent(model("prebuilt"), [order_status], system_prompt=INSTRUCTIONS)
reasoning = create_agent(
    model("reasoning", use_responses_api=True, store=False, streaming=True), [order_status]
)
structured_by_tool = create_agent(
    model("structured_by_tool"), [order_status], response_format=ToolStrategy(Ticket)
)
structured_by_provider = create_agent(
    model("structured_by_provider"), [order_status], response_format=ProviderStrategy(Ticket)
)


@mw.dynamic_prompt
def by_name(request):
    return f"You serve {request.runtime.context.name}. There are {len(request.messages)} messages."


middleware = create_agent(
    model("middleware"),
    [order_status],
    context_schema=Customer,
    middleware=[
        mw.PIIMiddleware("credit_card", strategy="redact"),
        mw.SummarizationMiddleware(
            model("middleware.summary"), trigger=("messages", 8), keep=("messages", 3)
        ),
        by_name,
    ],
)
planner = create_agent(
    model("planner"),
    [order_status],
    middleware=[
        mw.TodoListMiddleware(),
        mw.ToolCallLimitMiddleware(tool_name="order_status", thread_limit=3),
        mw.ContextEditingMiddleware(edits=[mw.ClearToolUsesEdit(trigger=10, keep=2)]),
    ],
)


def _by_hand():
    """It folds all but the latest exchange into a summary, and counts its requests with a reducer."""

    class State(MessagesState):
        summary: str
        requests: Annotated[int, operator.add]

    speaker, writer = model("by_hand").bind_tools([order_status]), model("by_hand.summary")

    def speak(state):
        notes = SystemMessage(f"Summary: {state.get('summary')}. Requests so far: {state['requests']}.")
        return {"messages": [speaker.invoke([notes, *state["messages"]])], "requests": 1}

    def summarise(state):
        summary = writer.invoke([*state["messages"], HumanMessage("Summarise this.")]).text
        last = max(at for at, each in enumerate(state["messages"]) if each.type == "human")
        return {"summary": summary, "messages": [RemoveMessage(each.id) for each in state["messages"][:last]]}

    def route(state):
        return "tools" if state["messages"][-1].tool_calls else "summarise" if state["messages"][6:] else END

    graph = StateGraph(State).add_node(speak).add_node(summarise).add_node(ToolNode([order_status]))
    return graph.add_edge(START, "speak").add_conditional_edges("speak", route).add_edge("tools", "speak")


by_hand = _by_hand().compile()


def _subgraph():
    """One subgraph has a memory of its own, and the other starts afresh in each turn."""

    class Notes(MessagesState):
        seen: Annotated[list[str], operator.add]

    adviser, speaker = model("subgraph.adviser"), model("subgraph")

    def advise(state):
        return {"messages": [adviser.invoke([f"Seen: {state['seen']}", *state["messages"]])], "seen": ["x"]}

    def speak(state):
        return {"messages": [speaker.invoke([f"Seen: {state['seen']}", *state["messages"]])]}

    lasting = StateGraph(Notes).add_node(advise).add_edge(START, "advise").compile(checkpointer=True)
    fresh = StateGraph(Notes).add_sequence([("note", lambda _: {"seen": ["y"]}), speak])

    def consult(state):
        advice = lasting.invoke({"messages": [state["messages"][-1].text]})["messages"][-1].text
        return {"messages": [HumanMessage(advice, name="adviser")]}

    steps = [consult, ("answer", fresh.add_edge(START, "note").compile())]
    return StateGraph(MessagesState).add_sequence(steps).add_edge(START, "consult")


subgraph = _subgraph().compile()
_orders = create_agent(model("supervisor"), [order_status], system_prompt="You find orders.")


@tool
def ask_orders(request: str) -> str:
    """Ask the agent that knows about orders."""
    return _orders.invoke({"messages": [request]})["messages"][-1].text


supervisor = create_agent(model("supervisor"), [ask_orders], system_prompt="You delegate.")


def _swarm():
    class State(AgentState):
        active: str
        seat: str

    def transfer(target):
        @tool(f"transfer_to_{target}", description=f"Hand over to {target}.")
        def hand_over(runtime: ToolRuntime) -> Command:
            done = ToolMessage(f"Now with {target}.", tool_call_id=runtime.tool_call_id)
            update = {"active": target, "messages": [*runtime.state["messages"], done]}
            return Command(goto=target, update=update, graph=Command.PARENT)

        return hand_over

    @tool
    def change_seat(seat: str, runtime: ToolRuntime) -> Command:
        """Give the customer another seat."""
        done = ToolMessage(f"From {runtime.state.get('seat')} to {seat}.", tool_call_id=runtime.tool_call_id)
        return Command(update={"seat": seat, "messages": [done]})

    graph = StateGraph(State).add_conditional_edges(START, lambda state: state.get("active", "triage"))
    for name, tools in (("triage", [transfer("seats")]), ("seats", [change_seat, transfer("triage")])):
        graph.add_node(
            name, create_agent(model("swarm"), tools, system_prompt=name, state_schema=State, name=name)
        )
    return graph


swarm = _swarm().compile()


def _parallel():
    class State(MessagesState):
        findings: Annotated[list[str], operator.add]

    class Job(TypedDict):
        source: str
        question: str

    sources, speaker = (
        {name: model(f"parallel.{name}") for name in ("faq", "stock", "web")},
        model("parallel"),
    )

    def fan_out(state):
        return [Send("search", Job(source=name, question=state["messages"][-1].text)) for name in sources]

    async def search(job: Job):
        return {"findings": [(await sources[job["source"]].ainvoke(job["question"])).text]}

    async def combine(state):
        return {
            "messages": [await speaker.ainvoke([SystemMessage(str(state["findings"])), *state["messages"]])]
        }

    return StateGraph(State).add_sequence([search, combine]).add_conditional_edges(START, fan_out)


parallel = _parallel().compile()


def _reviewing():
    """Its second node asks twice, and may send the graph back to the first."""

    class State(MessagesState):
        drafts: Annotated[list[str], operator.add]
        day: str

    speaker = model("reviewing")

    def draft(state):
        return {"drafts": [speaker.invoke([*state["messages"], f"Rejected: {state['drafts']}"]).text]}

    def review(state):
        day = interrupt(f"{state['drafts'][-1]} On which day?")
        return Command(
            goto="book" if interrupt(f"{day} Is that right?") == "yes" else "draft", update={"day": day}
        )

    def book(state):
        booked = AIMessage(f"Booking: {state['drafts'][-1]} {state['day']}")
        return {"messages": [booked, speaker.invoke([*state["messages"], booked])]}

    return StateGraph(State).add_sequence([draft, review]).add_node(book).add_edge(START, "draft")


@tool
def ask_customer(question: str) -> str:
    """Ask the customer something."""
    return interrupt(question)


reviewing = _reviewing().compile()
asking_tool = create_agent(model("asking_tool"), [ask_customer, order_status])


@tool
def remember(key: str, fact: str, runtime: ToolRuntime[Customer]) -> str:
    """Keep a fact about the customer."""
    runtime.store.put(("facts", runtime.context.user_id), key, {"fact": fact})
    return "Kept."


@tool
def forget(key: str, runtime: ToolRuntime[Customer]) -> str:
    """Forget a fact about the customer."""
    runtime.store.delete(("facts", runtime.context.user_id), key)
    return "Gone."


@mw.dynamic_prompt
def with_facts(request):
    facts = request.runtime.store.search(("facts", request.runtime.context.user_id))
    return f"Facts: {[each.value['fact'] for each in facts]}"


store = create_agent(
    model("store"),
    [remember, forget],
    middleware=[with_facts],
    context_schema=Customer,
    store=InMemoryStore(),
)

"""A LangGraph graph of one node. Its messages are plain dicts, which cost less than LangChain's classes."""

import operator
from typing import Annotated, TypedDict

from engine import reply_to
from langgraph.graph import START, StateGraph


class State(TypedDict):
    messages: Annotated[list, operator.add]


async def engine(state):
    *history, new = state["messages"]
    return {"messages": [{"role": "assistant", "content": reply_to(len(history), new["content"])}]}


graph = StateGraph(State).add_node(engine).add_edge(START, "engine").compile()

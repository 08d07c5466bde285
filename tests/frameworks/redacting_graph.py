"""A graph that redacts card numbers, and replies with all that it remembers."""

import json
import re

from langchain_core.messages import AIMessage, HumanMessage
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.runtime import Runtime


def redact(state):
    last = state["messages"][-1]
    if isinstance(last.content, str):
        return {"messages": [HumanMessage(re.sub(r"\d{16}", "[card]", last.content), id=last.id)]}
    return {}


def answer(state, runtime: Runtime):
    said = [each.content for each in state["messages"] if each.type == "human"]
    match said[-1]:
        case "recall":
            reply = json.dumps(
                [each if isinstance(each, str) else len(str(each)) // 1000 for each in said[:-1]]
            )
        case "note":
            reply = str(len(runtime.store.search(("notes",))))
            runtime.store.put(("notes",), reply, {})
        case _:
            reply = "Ok."
    return {"messages": [AIMessage(reply)]}


graph = StateGraph(MessagesState).add_sequence([redact, answer]).add_edge(START, "redact").compile()

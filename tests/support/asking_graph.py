"""A graph that asks for a seat and then for a meal. Both interrupts are in one node, so LangGraph gives them one id."""

import json
from pathlib import Path

from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt


def ask(state):
    seat = interrupt({"question": "Which seat?", "options": ["Window", "Aisle"]})
    meal = interrupt({"meals": [1, 2]})
    if isinstance(meal, dict) and not Path(meal.get("needs", ".")).exists():
        raise ValueError("The kitchen is closed.")
    return {"messages": [("assistant", f"Booked {json.dumps([seat, meal])}")]}


graph = StateGraph(MessagesState).add_node(ask).add_edge(START, "ask").compile()

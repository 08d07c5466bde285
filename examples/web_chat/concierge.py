"""A stand-in agent that needs no model, and types its reply a word at a time."""

import re
import time
from collections.abc import Iterator

from turnlane.sdk import TurnContext


def book_table(people: int) -> str:
    """Book a table for tonight."""
    return f"A table for {people} is booked."


def reply(turn: TurnContext) -> Iterator[str]:
    if turn.approval:
        text = turn.approval.result or "All right, nothing is booked."
    elif table := re.search(r"table for (\d+)", turn.text, re.IGNORECASE):
        # The turn ends here, and the visitor is asked to confirm.
        text = turn.call_tool("book_table", people=int(table[1]))
    elif re.search(r"\b(a person|human)\b", turn.text, re.IGNORECASE):
        turn.hand_over("The visitor asked for a person.")
        text = "A colleague will answer you here."
    elif name := re.search(r"my name is (\w+)", turn.text, re.IGNORECASE):
        turn.state["name"] = name[1]
        text = f"Nice to meet you, {name[1]}. Reload the page if you like: I will still know who you are."
    elif "name" in turn.state:
        text = f"You are {turn.state['name']}, and we have exchanged {len(turn.history)} messages so far."
    else:
        text = "Hello! Tell me your name, as in “My name is Ada”, and I will remember it."
    for word in re.findall(r"\S+\s*", text):
        time.sleep(0.04)
        yield word

"""Gives each call its result, and each result its call. What is stored never changes."""

from collections.abc import Iterable, Sequence

from turnlane.core.messages import Message, text_of
from turnlane.core.triggers import is_event

INSTRUCTION_ROLES = ("system", "developer")
NO_RESULT = "Error: no result was recorded for this call. It may or may not have run."
WAITS_FOR_ANSWER = "This call has no result yet: the user has been asked a question."


def tool_result(call_id: str, content: str) -> Message:
    return {"role": "tool", "tool_call_id": call_id, "content": content}


def count_instructions(messages: Sequence[Message]) -> int:
    """How many system or developer messages `messages` begins with."""
    for index, message in enumerate(messages):
        if message.get("role") not in INSTRUCTION_ROLES or is_event(message):
            return index
    return len(messages)


def repair(history: Iterable[Message], new: Sequence[Message] = ()) -> tuple[list[Message], list[Message]]:
    """Return both parts so that each call is followed by one result, and each result follows its call.

    Messages that need no repair are passed on, not copied.
    """
    earlier, waiting = _repair(history, [])
    if not new or new[0].get("role") != "tool":
        earlier += _missing(waiting)
        waiting = []
    later, waiting = _repair(new, waiting)
    return earlier, later + _missing(waiting)


def _repair(messages: Iterable[Message], waiting: list[str]) -> tuple[list[Message], list[str]]:
    valid: list[Message] = []
    # A stray result waits here, or it would part the results around it from their call.
    strays: list[Message] = []
    for message in messages:
        role = message.get("role")
        if role == "tool":
            if message.get("tool_call_id") in waiting:
                waiting.remove(message["tool_call_id"])
                valid.append(message)
            else:
                strays.append(_as_note(message))
            if not waiting:
                valid += strays
                strays = []
            continue
        if waiting:
            valid += _missing(waiting) + strays
            waiting, strays = [], []
        if role == "assistant":
            if calls := message.get("tool_calls"):
                waiting = [call["id"] for call in calls]
            elif "tool_calls" in message or message.get("content") is None:
                message = {key: value for key, value in message.items() if key != "tool_calls"}
                message["content"] = message.get("content") or message.get("refusal") or ""
        valid.append(message)
    if strays:
        return valid + _missing(waiting) + strays, []
    return valid, waiting


def _missing(call_ids: list[str]) -> list[Message]:
    return [tool_result(call_id, NO_RESULT) for call_id in call_ids]


def _as_note(result: Message) -> Message:
    return {
        "role": "user",
        "content": f"[Result of tool call {result.get('tool_call_id')}]\n{text_of(result)}",
    }

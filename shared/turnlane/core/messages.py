"""Messages in OpenAI's chat format. Fields that Turnlane does not know are kept."""

from collections.abc import Iterable, Sequence
from itertools import repeat
from typing import Any

from turnlane.core.errors import InvalidRequest
from turnlane.core.jsonio import Json, copy_json, dumps

Message = dict[str, Any]

ROLES = ("system", "developer", "user", "assistant", "tool")
INPUT_ROLES = ("user", "tool")


def text_of(message: Message) -> str:
    """The message's text, with the text parts of a list joined by newlines."""
    content = message.get("content")
    if isinstance(content, list):
        texts = (part.get("text") for part in content if isinstance(part, dict))
        return "\n".join(text for text in texts if isinstance(text, str))
    return content if isinstance(content, str) else ""


def as_parts(content: Any) -> list[Json]:
    """Return a message's content as a list of parts, whether it is such a list or text."""
    return content if isinstance(content, list) else [{"type": "text", "text": content}]


def has_parts(messages: Iterable[Message]) -> bool:
    return any(isinstance(message.get("content"), list) for message in messages)


def user_text(messages: Iterable[Message]) -> str:
    return "\n".join(text_of(message) for message in messages if message.get("role") == "user")


def last_assistant_text(messages: Sequence[Message]) -> str | None:
    for message in reversed(messages):
        if message.get("role") == "assistant" and (text := text_of(message)):
            return text
    return None


def open_tool_calls(messages: Sequence[Message]) -> list[str]:
    """Ids of the calls at the end of `messages` that still have no result."""
    answered = set()
    for message in reversed(messages):
        if message.get("role") != "tool":
            return [call["id"] for call in message.get("tool_calls") or () if call["id"] not in answered]
        answered.add(message.get("tool_call_id"))
    return []


def calls_with_results(messages: Iterable[Message]) -> list[list[tuple[Json, Message | None]]]:
    """Pair each call with the result that follows it, or None. There is one list for each calling message."""
    groups: list[tuple[list[Json], dict[str, Message]]] = []
    for message in messages:
        if message.get("tool_calls"):
            groups.append((message["tool_calls"], {}))
        elif message.get("role") == "tool" and groups:
            groups[-1][1].setdefault(message["tool_call_id"], message)
    return [[(call, results.get(call["id"])) for call in calls] for calls, results in groups]


def check_tool_results(history: Sequence[Message], new: Iterable[Message]) -> None:
    """Refuse a result in `new` unless its call is open at the end of `history`, or is made earlier in `new`."""
    waiting = open_tool_calls(history)
    for message in new:
        waiting += [call["id"] for call in message.get("tool_calls") or ()]
        if message["role"] == "tool":
            if (call_id := message["tool_call_id"]) not in waiting:
                problem = f'There is no open tool call "{call_id[:100]}": it is not waiting for a result.'
                raise InvalidRequest(problem, code="tool_call_not_open", param="input")
            waiting.remove(call_id)


def as_messages(value: object, *, roles: Sequence[str] = ROLES, param: str = "input") -> list[Message]:
    """Text, one message or a list of messages, as a checked list."""
    if isinstance(value, str):
        return [{"role": "user", "content": value}]
    messages = [value] if isinstance(value, dict) else value
    if not isinstance(messages, list) or not messages:
        raise InvalidRequest(f"{param} must be text or a list of one or more messages.", param=param)
    for index, message in enumerate(messages):
        if problem := message_problem(message, roles):
            raise InvalidRequest(f"{param}[{index}] {problem}.", param=f"{param}[{index}]")
    return messages


def message_problem(message: object, roles: Sequence[str] = ROLES) -> str | None:
    """Why `message` cannot be stored, or None. The reason quotes none of its text."""
    if not isinstance(message, dict):
        return 'must be an object such as {"role": "user", "content": "Hello"}'
    role, content, calls = message.get("role"), message.get("content"), message.get("tool_calls")
    if role not in roles:
        return f"needs a role, one of: {', '.join(roles)}"
    if isinstance(content, list):
        if not all(isinstance(part, dict) and isinstance(part.get("type"), str) for part in content):
            return 'has a content part that is not an object with a "type"'
    elif not isinstance(content, str) and not (content is None and role == "assistant"):
        return "needs content, as text or a list of parts"
    if role == "tool" and not isinstance(message.get("tool_call_id"), str):
        return "needs the tool_call_id of the call that it answers"
    if calls is not None and role != "assistant":
        return "has tool_calls, which only an assistant message may have"
    if calls is not None and not (isinstance(calls, list) and all(map(_is_tool_call, calls))):
        return "needs tool_calls that each have an id, and a function with a name and arguments as text"
    return None


def _is_tool_call(call: object) -> bool:
    if not isinstance(call, dict) or not isinstance(function := call.get("function"), dict):
        return False
    fields = (call.get("id"), function.get("name"), function.get("arguments"))
    return all(isinstance(field, str) for field in fields)


def are_plain(messages: Sequence[Message]) -> bool:
    """Whether every message is only a role and a text. The loops run in C, so a long history costs little."""
    return sum(map(len, messages)) == 2 * len(messages) and all(
        map(isinstance, map(dict.get, messages, repeat("content")), repeat(str))
    )


def copy_messages(messages: Sequence[Message]) -> list[Message]:
    return [
        message.copy() if len(message) == 2 and type(message.get("content")) is str else copy_json(message)
        for message in messages
    ]


def answer_message(answer: object) -> Message:
    """Make the message that stands in the history for an answer that was sent as JSON."""
    return {
        "role": "user",
        "content": answer if isinstance(answer, str) and answer.strip() else dumps(answer),
    }

"""Which fields of a stored message are the chat format's, which a provider's, and which an engine's."""

from collections.abc import Hashable, Iterable

from turnlane.core.jsonio import Json
from turnlane.core.messages import Message

# The field of an assistant message in which each engine keeps what its provider needs back.
ENGINE_FIELDS = {
    "langgraph": "langgraph",
    "pydantic-ai": "pydantic_ai",
    "openai-agents": "openai_agents_items",
    "agent-framework": "agent_framework",
}
# Some servers refuse a later request unless these fields are sent back with their tool call.
DEMANDED = ("reasoning_content", "reasoning", "reasoning_details", "extra_content")
_OF_MESSAGE = frozenset(("role", "content", "name", "tool_calls", "refusal", "annotations"))
_OF_CALL = frozenset(("id", "type", "function"))


def for_engine(engine: str, messages: Iterable[Message]) -> list[Message]:
    """Return the messages without the fields that other engines keep in them."""
    foreign = {field for owner, field in ENGINE_FIELDS.items() if owner != engine}
    return [
        each if foreign.isdisjoint(each) else {key: each[key] for key in each if key not in foreign}
        for each in messages
    ]


def extra_fields(message_or_call: Json) -> Json:
    known = _OF_MESSAGE if "role" in message_or_call else _OF_CALL
    if known.issuperset(message_or_call):
        return {}
    return {name: value for name, value in message_or_call.items() if name not in known}


def has_author(message: Message) -> bool:
    """Whether the message has calls or a provider's fields, so that it matters which server wrote it."""
    return message["role"] == "assistant" and bool(message.get("tool_calls") or extra_fields(message))


def authorship_key(message: Message) -> Hashable:
    """Identify a message by its calls and provider's fields, which a reducer's copy keeps even with other text."""
    calls = [(call["id"], *sorted(extra_fields(call))) for call in message.get("tool_calls") or ()]
    extra = extra_fields(message)
    return (*calls, *((name, extra[name] if isinstance(extra[name], str) else "") for name in sorted(extra)))

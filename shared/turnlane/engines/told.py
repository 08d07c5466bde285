"""How an agent is told of an event, and how it stays silent."""

from collections.abc import Iterable

from turnlane.core.messages import Message, text_of
from turnlane.core.triggers import is_event
from turnlane.engines.failures import EmptyReply

SILENT = "[silent]"
_HEADING = "[Event. The user did not write this, and cannot see it.]"
_WAY_OUT = f"[If there is nothing to tell the user, answer only {SILENT}]"
_END = "[End of the event.]"


def as_told(messages: Iterable[Message], may_be_silent: bool) -> list[Message]:
    """A turn's input."""
    ending = f"\n{_WAY_OUT}" if may_be_silent else ""
    return [_told(each, ending) if is_event(each) else each for each in messages]


def history_as_told(messages: Iterable[Message]) -> list[Message]:
    """An event that got no reply is joined with the user's next message, so it has to say where it ends."""
    history = list(messages)
    for index, each in enumerate(history):
        if "name" in each and is_event(each):
            answered = index + 1 < len(history) and history[index + 1]["role"] == "assistant"
            history[index] = _told(each, "" if answered else f"\n{_END}")
    return history


def _told(event: Message, ending: str) -> Message:
    """Events get the user's role: many models answer nothing else, and an event may quote anybody."""
    return {"role": "user", "content": f"{_HEADING}\n{text_of(event)}{ending}"}


def without_told(messages: list[Message]) -> list[Message]:
    """For a reply that repeats part of its prompt. Stored with the user's role, an event would be shown to them."""
    return [each for each in messages if each["role"] != "user" or not text_of(each).startswith(_HEADING)]


def could_be_silence(text: str) -> bool:
    """Whether a reply that begins so must be kept from streams for now."""
    return SILENT.startswith(_bare(text))


def without_silence(messages: list[Message]) -> list[Message]:
    return [
        each
        for each in messages
        if each["role"] != "assistant" or each.get("tool_calls") or _bare(text_of(each)) not in ("", SILENT)
    ]


def means_silence(error: BaseException) -> bool:
    """A reply that is empty because the model ran out of tokens, or was filtered, is not silence."""
    return isinstance(error, EmptyReply) and error.incomplete is None


def _bare(text: str) -> str:
    return text.strip().strip('`"*.').lower()

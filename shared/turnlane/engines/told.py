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
    """Word the events in a turn's input as the agent is to be told of them."""
    ending = f"\n{_WAY_OUT}" if may_be_silent else ""
    return [_told(each, ending) if is_event(each) else each for each in messages]


def history_as_told(messages: Iterable[Message]) -> list[Message]:
    """Word the events in a history as the agent is to be told of them.

    An event that got no reply is joined with the user's next message, so it has to say where it ends.
    """
    history = list(messages)
    for index, each in enumerate(history):
        if "name" in each and is_event(each):
            answered = index + 1 < len(history) and history[index + 1]["role"] == "assistant"
            history[index] = _told(each, "" if answered else f"\n{_END}")
    return history


def _told(event: Message, ending: str) -> Message:
    """Make the message that tells of an event.

    It gets the user's role, since many models answer nothing else, and an event may quote anybody.
    """
    return {"role": "user", "content": f"{_HEADING}\n{text_of(event)}{ending}"}


def without_told(messages: list[Message]) -> list[Message]:
    """Drop the events that a reply has copied from its prompt.

    Stored with the user's role, they would be shown to the user.
    """
    return [each for each in messages if each["role"] != "user" or not text_of(each).startswith(_HEADING)]


def without_silence(messages: list[Message]) -> list[Message]:
    """Drop the silence marker from a reply.

    A reply that ends with it says nothing, whatever reason the model gives beside it.
    """
    said = [each for each in messages if each["role"] == "assistant" and not each.get("tool_calls")]
    if said and _is_silence(text_of(said[-1])):
        return without_words(messages)
    return [each for each in messages if each not in said or not _is_silence(text_of(each))]


def without_words(messages: list[Message]) -> list[Message]:
    """Keep only the tool calls and their results. A remark beside a call would reach the user as the reply."""
    return [
        each | {"content": None} if each["role"] == "assistant" and text_of(each) else each
        for each in messages
        if each["role"] != "assistant" or each.get("tool_calls")
    ]


def means_silence(error: BaseException) -> bool:
    """Whether the model chose to say nothing. A reply that ran out of tokens, or was filtered, is not silence."""
    return isinstance(error, EmptyReply) and error.incomplete is None


def _is_silence(text: str) -> bool:
    bare = text.strip(' \n\r\t`"*.').lower()
    return not bare or bare.startswith(SILENT) or bare.endswith(SILENT)

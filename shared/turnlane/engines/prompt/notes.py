"""Notes: user messages that quote JSON, such as the scope's memory. A refused text can be left out of one alone."""

import json
from collections.abc import Collection, Iterator
from typing import Any

from turnlane.core.jsonio import dumps
from turnlane.core.messages import Message, text_of
from turnlane.engines.prompt.concessions import LEFT_OUT, digest

# The code of `prompt_changes` for each kind of note, by its tag.
_CHANGES = {"memory": "memory_removed", "calls": "hidden_call_removed", "meanwhile": "message_removed"}


def note(introduction: str, tag: str, data: Any) -> Message:
    """Make a note that quotes `data`.

    Users can dictate what it holds, so it gets their role and not the system's, and nothing in it can end the quote.
    """
    quoted = dumps(data).replace("<", "\\u003c")
    return {"role": "user", "content": f"{introduction}\n<{tag}>{quoted}</{tag}>"}


def texts_of(message: Message) -> Iterator[str]:
    """Yield every value that the note quotes, each followed by its key."""
    return _texts(_parts(message)[2])


def without(message: Message, digests: Collection[str]) -> list[Message]:
    """Return the note without the refused texts, in a list that is empty if no key is left.

    A refused value is replaced, and a refused key is removed with its value.
    """
    if not digests:
        return [message]
    introduction, tag, data = _parts(message)
    kept = _without(data, digests)
    return [note(introduction, tag, kept)] if (kept if isinstance(kept, dict) else any(kept)) else []


def change_code(message: Message) -> str:
    return _CHANGES[_parts(message)[1]]


def _parts(message: Message) -> tuple[str, str, Any]:
    introduction, _, quote = text_of(message).rpartition("\n<")
    tag, _, rest = quote.partition(">")
    return introduction, tag, json.loads(rest.removesuffix(f"</{tag}>"))


def _texts(data: Any) -> Iterator[str]:
    if isinstance(data, dict):
        for key, value in data.items():
            yield from _texts(value)
            yield key
    elif isinstance(data, list):
        for item in data:
            yield from _texts(item)
    else:
        yield str(data)


def _without(data: Any, digests: Collection[str]) -> Any:
    if isinstance(data, dict):
        return {key: _without(value, digests) for key, value in data.items() if digest(key) not in digests}
    if isinstance(data, list):
        return [_without(item, digests) for item in data]
    return LEFT_OUT if digest(str(data)) in digests else data

"""Rewrites: what agents have made of the messages that they were given, such as a text with its card number redacted.

Each is known by the digest of what was said, and is made from nothing else. So it outlasts the rest of a record,
and a record that is made anew from the transcript does not undo it.
"""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from turnlane.core.messages import Message, text_of

# The key under which rewrites are kept, among a session's records and in an entry of a draft.
KEY = "rewrites"
# One agent's rewrites. Each maps a digest to [how many messages in a row it replaces, their new text].
Own = dict[str, list[Any]]
# All of a session's rewrites, by the agent's name.
Rewrites = dict[str, Own]


def digest(messages: Sequence[Message]) -> str:
    said = ascii([(each["role"], text_of(each)) for each in messages])
    return hashlib.blake2b(said.encode(), digest_size=12).hexdigest()


def merged(*all_given: object) -> Rewrites:
    """Merge sets of rewrites, of which later ones win.

    What is malformed is left out, since an imported record may hold anything.
    """
    result: Rewrites = {}
    for given in all_given:
        for agent, own in given.items() if isinstance(given, dict) else ():
            for name, rewrite in own.items() if isinstance(own, dict) else ():
                match rewrite:
                    case [int(count), str()] if count > 0:
                        result.setdefault(agent, {})[name] = list(rewrite)
    return result


def of_agent(agent: str, *holders: Mapping[str, Any]) -> Own:
    """Collect one agent's rewrites from `holders`, each of which is a session's records or an entry of its draft."""
    return merged(*(each.get(KEY) for each in holders)).get(agent, {})


def digests_in(messages: Sequence[Message], rewrites: Rewrites) -> set[str]:
    """The digests of those rewrites that stand for some of these messages."""
    return {name for own in rewrites.values() for _, name in _places(own, messages)}


def only(rewrites: Rewrites, digests: set[str]) -> Rewrites:
    return merged({agent: {n: own[n] for n in own if n in digests} for agent, own in rewrites.items()})


def applied(own: Own, messages: Sequence[Message]) -> list[Message]:
    """Return the messages as the agent rewrote them. They keep their places, their images and their files."""
    result: list[Message] = []
    done = 0
    for first, name in _places(own, messages):
        if first >= done:
            count, text = own[name]
            # Messages in a row reach the agent as one, with an empty line between them.
            texts = (text.split("\n\n", count - 1) + [""] * count)[:count]
            result += [*messages[done:first], *map(_with_text, messages[first : first + count], texts)]
            done = first + count
    return [*result, *messages[done:]]


def _places(own: Own, messages: Sequence[Message]) -> Iterator[tuple[int, str]]:
    counts = sorted({count for count, _ in own.values()}, reverse=True)
    for first in range(len(messages)):
        for count in counts:
            if (name := digest(messages[first : first + count])) in own:
                yield first, name


def _with_text(message: Message, text: str) -> Message:
    if message["role"] == "tool":
        return message | {"content": text}
    parts = message["content"] if isinstance(message.get("content"), list) else ()
    files = [part for part in parts if part.get("type") != "text"]
    return {"role": "user", "content": [{"type": "text", "text": text}, *files] if files else text}

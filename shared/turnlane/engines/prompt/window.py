"""Chooses where the part of a history that an engine sees begins. The cost follows the window's size."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from turnlane.core.messages import Message, text_of

TOKENS_PER_MESSAGE = 4
TOKENS_PER_ATTACHMENT = 800


class Size(NamedTuple):
    messages: float = math.inf
    tokens: float = math.inf

    def fits(self, limit: "Size", share: float = 1) -> bool:
        return self.messages <= limit.messages * share and self.tokens <= limit.tokens * share


def estimate_tokens(message: Message) -> int:
    """Estimate a message's tokens: one for four ASCII characters, and one for any other character."""
    text = text_of(message)
    for call in message.get("tool_calls") or ():
        text += call["function"]["name"] + call["function"]["arguments"]
    plain = len(text) if text.isascii() else len(text.encode("ascii", "ignore"))
    tokens = TOKENS_PER_MESSAGE + (plain + 3) // 4 + len(text) - plain
    if isinstance(content := message.get("content"), list):
        tokens += TOKENS_PER_ATTACHMENT * sum("text" not in part for part in content)
    return tokens


def choose_start(history: Sequence[Message], new: Sequence[Message], start: int, limit: Size) -> int:
    """The index at which the window begins: `start`, for as long as that fits with `new`.

    When it no longer fits, the window drops to half the limit, so that its beginning then stays the same
    for many turns and a provider's prompt cache can hit. `new` always stays, with the calls it answers.
    """
    fitting: list[tuple[int, Size]] = []
    for index, size in _possible_starts(history, new, start):
        if fitting and not size.fits(limit):
            break
        fitting.append((index, size))
    else:
        return start
    exchanges = [(i, size) for i, size in fitting if i < len(history) and history[i].get("role") == "user"]
    choices = exchanges or fitting
    halved = [index for index, size in choices if size.fits(limit, 0.5)]
    return halved[-1] if halved else choices[0][0]


def shrink(history: Sequence[Message], new: Sequence[Message], start: int) -> int | None:
    """A start that leaves about half the tokens of `history[start:]`, or None if no more can go."""
    starts = [(index, size) for index, size in _possible_starts(history, new, start)]
    target = (starts[0][1].tokens + starts[-1][1].tokens) / 2
    later = [index for index, size in starts if index > start and size.tokens <= target]
    exchanges = [index for index in later if index < len(history) and history[index].get("role") == "user"]
    return min(exchanges or later, default=None)


def _possible_starts(
    history: Sequence[Message], new: Sequence[Message], first: int
) -> Iterator[tuple[int, Size]]:
    """Yield, from the end backwards, each index that parts no call from its results, with the size from there on."""
    messages = tokens = 0
    answered: set[str] = set()
    end = len(history)
    for index in range(end + len(new) - 1, first - 1, -1):
        message = history[index] if index < end else new[index - end]
        messages += 1
        tokens += estimate_tokens(message)
        if message.get("role") == "tool":
            answered.add(message.get("tool_call_id", ""))
            if index > first:
                continue
        elif calls := message.get("tool_calls"):
            # A call with no result is given one, which takes room too.
            messages += sum(call["id"] not in answered for call in calls)
        answered.clear()
        if index <= end:
            yield index, Size(messages, tokens)

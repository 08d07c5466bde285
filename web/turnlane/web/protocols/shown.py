"""What a client has been sent of a reply, and the events that bring it up to date.

The turn's saved messages are final, and live text is only a preview of them. Whenever what a client has been
sent is not the beginning of what is now true, it gets a `Retraction`, and then everything again.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from turnlane.core.errors import TurnlaneError
from turnlane.core.jsonio import Json
from turnlane.web.protocols.items import Item, Text


class Begin(NamedTuple):
    turn_id: str


class Retraction(NamedTuple):
    """Drop all of this turn that has been sent."""


class End(NamedTuple):
    # None if it was erased, or cannot be followed any longer.
    turn: Json | None


Event = Begin | Item | Retraction | End


def restarted(advice: str) -> TurnlaneError:
    """The error for an abandoned attempt's text, in a protocol that cannot take text back."""
    return TurnlaneError(
        f"The text so far was abandoned, and is not the reply. {advice}", code="reply_restarted"
    )


class Shown:
    """What one client has been sent of a reply."""

    def __init__(self) -> None:
        self._begun = False
        self._texts: list[str] = []
        self._tools: Counter[tuple[type, str]] = Counter()

    def move_to(self, turn_id: str, items: Sequence[Item], *, final: bool = False) -> Iterator[Event]:
        """Yield the events that bring the client from what it has to `items`.

        Until the end, `items` may be behind what it has, since a new attempt may be about to say the same again.
        """
        # Only at the end is it known which of several merged turns has the reply.
        if not self._begun and (items or final):
            self._begun = True
            yield Begin(turn_id)
        texts = [item.text for item in items if isinstance(item, Text)]
        if not _begins_with(texts, self._texts) and (final or not _begins_with(self._texts, texts)):
            self._texts, self._tools = [], Counter()
            yield Retraction()
        number, met = 0, Counter[tuple[type, str]]()
        for item in items:
            if isinstance(item, Text):
                yield from self._text(number, item.text)
                number += 1
            else:
                # A model may give two calls of a turn the same id.
                met[name := (type(item), item.id)] += 1
                if met[name] > self._tools[name]:
                    self._tools[name] = met[name]
                    yield item

    def _text(self, number: int, text: str) -> Iterator[Text]:
        if number == len(self._texts):
            self._texts.append(text)
            yield Text(text)
        elif rest := text[len(self._texts[number]) :]:
            self._texts[number] = text
            yield Text(rest, is_new=False)


def _begins_with(texts: list[str], start: list[str]) -> bool:
    last = len(start) - 1
    return not start or (
        len(texts) > last and texts[:last] == start[:last] and texts[last].startswith(start[last])
    )


def with_live(saved: Sequence[Item], live: Sequence[str]) -> list[Item]:
    """Join a turn's saved items and its live texts, with no text twice.

    Either may be ahead of the other, and a later attempt does not stream again what an earlier one saved.
    """
    texts = [item.text for item in saved if isinstance(item, Text)]
    first = next(at for at in range(len(texts) + 1) if all(map(str.startswith, texts[at:], live)))
    return [*saved, *map(Text, live[len(texts) - first :])]

"""The messages that a graph is shown, and how those of a run under way change with Turnlane's notes and concessions."""

import hashlib
from typing import Any

from langchain_core.messages import BaseMessage, SystemMessage

from turnlane.core.jsonio import Json
from turnlane.engines.frameworks.langgraph.journal import Journal
from turnlane.engines.frameworks.langgraph.messages import dump, load, message_id, text_of_result
from turnlane.engines.frameworks.record import UNRECORDED, Entry, Opening, Record
from turnlane.engines.running import RunningAttempt

_UNRECORDED = message_id(UNRECORDED).removesuffix("-")


def is_recorded(message: Json) -> bool:
    return not str(message.get("id")).startswith(_UNRECORDED)


class Showing:
    def __init__(self, run: RunningAttempt, record: Record, opening: Opening) -> None:
        self._run, self._record, self.opening = run, record, opening
        system = (
            [SystemMessage(opening.system, id=message_id(f"{UNRECORDED}.system"))] if opening.system else []
        )
        self._preface = [*map(dump, system), *opening.preface]
        self.earlier = [*self._preface, *opening.history]
        self.new = [*opening.input, *opening.so_far, *opening.afterword]
        self._input_ids = [each["id"] for each in opening.input]
        shown = ascii((sorted(run.concessions), run.afterword, self._preface))
        self._digest = hashlib.blake2b(shown.encode(), digest_size=8).hexdigest()

    def differs_from(self, journal: Journal) -> bool:
        return any(entry["shown"] != self._digest for entry in journal.having("shown"))

    def note_in(self, journal: Journal) -> None:
        if journal.latest("shown") != self._digest:
            journal.add({"shown": self._digest})

    def note_rewrites(self, messages: list[Any]) -> Json | None:
        """Note what the graph has rewritten in a checkpoint's messages, and return an entry for the journal, if any.

        The checkpoint may be of a subgraph that was never given the input.
        """
        places = [at for at, each in enumerate(messages) if getattr(each, "id", None) in self._input_ids]
        if not places:
            return None
        after = [dump(each) for each in messages[places[-1] + 1 :] if isinstance(each, BaseMessage)]
        return self._record.note_rewrites([dump(messages[at]) for at in places], after)

    def adjust(self, messages: list[Json]) -> list[Json]:
        """Rewrite a checkpoint's messages as they would be had the run begun with this attempt's opening."""
        first = next((at for at, each in enumerate(messages) if each.get("id") in self._input_ids), None)
        if first is None:
            return list(map(self._as_shown, messages))
        own = [self._as_shown(each) for each in messages[first:] if is_recorded(each)]
        earlier = self._record.placed(list(filter(is_recorded, messages[:first])))
        shown = self._record.view(Entry(_index_in(message, at), message) for at, message in earlier)
        return [
            *(self._preface if first or not self.opening.history else ()),
            *(each.message for each in shown),
            *own,
            *self.opening.afterword,
        ]

    def _as_shown(self, message: Json) -> Json:
        if message["type"] != "tool" or not self._record.is_plain:
            return message
        return message | {"content": self._run.as_shown(text_of_result(load(message)))}  # type: ignore[arg-type]


def _index_in(message: Json, default: int) -> int:
    """Return the history index that a converted message has in its id, or `default` for any other message."""
    index = str(message.get("id")).removeprefix(message_id("").removesuffix("-")).partition(".")[0]
    return int(index) if index.isdecimal() and message["id"] != index else default

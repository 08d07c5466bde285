"""Following turns, as the events that every chat protocol encodes."""

import json
from collections.abc import Callable, Collection, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cache, partial

from turnlane.core.ids import Owner
from turnlane.core.jsonio import Json
from turnlane.core.messages import Message
from turnlane.features.chats.reading import client_tools_of
from turnlane.features.streams.text_cursor import TextCursor, TurnEvent
from turnlane.features.streams.turn_stream import follow_turn
from turnlane.features.streams.watching import Watcher
from turnlane.web.protocols.items import Call, Item, Result, Text, items_of, with_approvals
from turnlane.web.protocols.shown import End, Event, Shown, with_live


class _Source(TextCursor):
    """Keeps the saved messages and the running attempt's live texts, in place of sending them."""

    def __init__(self, client_tools: Callable[[], Collection[str]]) -> None:
        super().__init__()
        self._client_tools = client_tools
        self._saved: list[Item] = []
        self._live: dict[tuple[int, int], str] = {}

    def show_tools(self, messages: Sequence[Message]) -> Iterator[TurnEvent]:
        items = list(items_of(messages))
        # Whether a client is to run a call is known only when the turn has ended with it.
        answered = {item.id for item in items if isinstance(item, Result)}
        waiting = [item for item in items if isinstance(item, Call) and item.id not in answered]
        early = {item.id for item in waiting if item.name in self._client_tools()}
        self._saved = [item for item in items if isinstance(item, Text) or item.id not in early]
        yield TurnEvent("tool_call", "")

    def show_end(self, attempt: int, text: str, turn: str, approvals: object = ()) -> Iterator[TurnEvent]:
        yield TurnEvent("done", "", turn)

    def add(self, text: str) -> None:
        place = self.attempt, self.part
        self._live[place] = self._live.get(place, "") + text

    def items(self) -> list[Item]:
        live = [text for (attempt, _), text in self._live.items() if attempt == self.attempt]
        return with_live(self._saved, live)


@dataclass
class Reply:
    """Follows turns one after another.

    In place of one that was merged or interrupted, it follows the turn that answers for it.
    """

    watcher: Watcher
    owner: Owner
    # Several only if a request has carried decisions, each of which has a turn.
    turn_ids: list[str]
    # The user's approvals that these turns may carry out.
    decided: Sequence[Json] = ()

    def events(self) -> Generator[Event | None, None, None]:
        """Yield the reply's events, the last of which is an `End`.

        None comes at once if the turns may be followed, and for each keep-alive.
        """
        turn = None
        for turn_id in self.turn_ids:
            shown = Shown()
            while (turn := (yield from self._follow(turn_id, shown))) and turn["merged_into"]:
                turn_id = turn["merged_into"]
            if turn is None:
                break
            completed = turn["status"] == "completed" and not turn["skipped"]
            asked = [
                each | {"turn_id": turn_id} for each in turn.get("approvals", ()) if each["by"] == "user"
            ]
            items = items_of(turn["output"] or [], completed=completed)
            approvals = [*self._decided_in(turn_id), *asked]
            yield from shown.move_to(turn_id, list(with_approvals(items, turn_id, approvals)), final=True)
            if turn["status"] != "completed":
                break
        yield End(turn)

    def _follow(self, turn_id: str, shown: Shown) -> Generator[Event | None, None, Json | None]:
        source, decided = (
            _Source(cache(partial(client_tools_of, self.watcher.backend, turn_id))),
            self._decided_in(turn_id),
        )
        with closing(follow_turn(self.watcher, self.owner, turn_id, source)) as followed:
            for event in followed:
                if event is None:
                    yield None
                elif event.kind in ("status", "done"):
                    turn: Json = json.loads(event.data)
                    if event.kind == "done" or turn["merged_into"]:
                        return turn
                else:
                    if event.kind == "delta":
                        source.add(event.data)
                    yield from shown.move_to(turn_id, list(with_approvals(source.items(), turn_id, decided)))
        return None

    def _decided_in(self, turn_id: str) -> list[Json]:
        return [each for each in self.decided if each["decision_turn_id"] == turn_id]

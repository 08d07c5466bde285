"""Streams: a turn's status, text and tool calls as they happen, from any web process and from any point."""

import time
from collections.abc import Generator, Iterator
from contextlib import suppress

from turnlane.bus.live_text import Piece, read_pieces
from turnlane.core.errors import NotFound, Unavailable
from turnlane.core.ids import Owner
from turnlane.core.turn import EncodedTurn, TurnStatus
from turnlane.features.streams.text_cursor import TextCursor, TurnEvent
from turnlane.features.streams.waiting import refreshed
from turnlane.features.streams.watching import Watcher
from turnlane.queue.turns import get_turn, read_progress

KEEP_ALIVE_SECONDS = 10.0
_CATCH_UP_SECONDS = 0.5


class TurnFollower:
    """Turns what is learnt about one turn into the events that one client still lacks."""

    def __init__(self, watcher: Watcher, turn_id: str, cursor: TextCursor) -> None:
        self._watcher = watcher
        self._turn_id = turn_id
        self._cursor = cursor
        self._caught_up_at = 0.0
        self.progress: tuple[str, int] | None = None

    def on_turn(self, turn: EncodedTurn) -> Iterator[TurnEvent]:
        fields = turn.to_json()
        self.progress = (turn.status, fields["attempts"])
        if turn.is_final:
            yield from self._cursor.show_tools(fields["output"] or ())
            text, approvals = fields["output_text"] or "", fields["approvals"]
            yield from self._cursor.show_end(fields["attempts"], text, turn.text, approvals)
            return
        yield from self._cursor.show_status(turn.status, fields["attempts"], turn.text)
        if fields["attempts"]:
            # If PostgreSQL is down, they come with the next status or with the turn's end.
            with suppress(Unavailable):
                yield from self._cursor.show_tools(read_progress(self._watcher.backend, self._turn_id))
        if turn.status == TurnStatus.RUNNING:
            yield from self._catch_up(fields["attempts"])

    def on_text(self, payload: str) -> Iterator[TurnEvent]:
        piece = Piece.parse(payload) if payload else None
        behind = piece is None or self._cursor.has_gap_before(piece.attempt, piece.part, piece.offset)
        # If Redis has lost the start of the text, every piece finds a gap until the turn ends.
        if behind and time.monotonic() - self._caught_up_at > _CATCH_UP_SECONDS:
            self._caught_up_at = time.monotonic()
            yield from self._catch_up(piece.attempt if piece else self._cursor.attempt)
        if piece:
            yield from self._cursor.show_text(*piece)

    def _catch_up(self, attempt: int) -> Iterator[TurnEvent]:
        if self._watcher.hears_redis:
            for piece in read_pieces(self._watcher.redis, self._turn_id, attempt):
                yield from self._cursor.show_text(*piece)


def follow_turn(
    watcher: Watcher, owner: Owner, turn_id: str, cursor: TextCursor
) -> Generator[TurnEvent | None, None, None]:
    """Yield a turn's events from the cursor on, and None at once if it may be followed and whenever a keep-alive is
    due.

    It ends without `done` only if the turn was erased, this process is stopping or the client has lost its access.
    """
    with watcher.watch(turn_id) as watch:
        turn = get_turn(watcher.backend, owner, turn_id)
        yield None
        follower = TurnFollower(watcher, turn_id, cursor)
        yield from follower.on_turn(turn)
        while not turn.is_final and not watch.is_over:
            # So that the poll reports only what this stream has not seen.
            watch.polled = follower.progress
            signal = watch.next(KEEP_ALIVE_SECONDS)
            if signal is None:
                yield None
            elif signal.kind == "text":
                yield from follower.on_text(signal.payload)
            else:
                try:
                    turn = refreshed(watcher, owner, turn, signal)
                except NotFound:
                    return
                yield from follower.on_turn(turn)

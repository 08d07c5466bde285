"""A session's stream: its turns in order, each with its live text, its stored messages and its end."""

import json
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import suppress

from turnlane.bus.signals import Signal
from turnlane.core import jsonio
from turnlane.core.errors import Unavailable
from turnlane.core.ids import SessionKey
from turnlane.core.jsonio import Json
from turnlane.core.turn import EncodedTurn, TurnStatus
from turnlane.features.streams.session_changes import Changes, NewMessage, read_changes
from turnlane.features.streams.session_cursor import SessionCursor, SessionEvent
from turnlane.features.streams.text_cursor import TextCursor, TurnEvent
from turnlane.features.streams.turn_stream import KEEP_ALIVE_SECONDS, TurnFollower
from turnlane.features.streams.watching import Watch, Watcher
from turnlane.queue.replace import replaced_ids

# A value that differs from every session's progress.
_BEHIND = ()


def follow_session(
    watcher: Watcher, key: SessionKey, cursor: SessionCursor, may_read: Callable[[], bool] = lambda: True
) -> Generator[SessionEvent | None, None, None]:
    """Yield a session's events from the cursor on, and None at once and whenever a keep-alive is due.

    It ends after `erased`, or if this process is stopping. `may_read` is asked once the session has been found, before
    any of it is sent.
    """
    with watcher.watch(key.stable_hash(), session=key) as watch:
        yield None
        follower = _SessionFollower(watcher, watch, key, cursor, may_read)
        yield from follower.catch_up()
        keep_alive_at = time.monotonic() + KEEP_ALIVE_SECONDS
        while not follower.ended and not watch.is_over:
            if signal := watch.next(max(keep_alive_at - time.monotonic(), 0)):
                yield from follower.on_signal(signal)
            if time.monotonic() >= keep_alive_at:
                keep_alive_at = time.monotonic() + KEEP_ALIVE_SECONDS
                yield None


class _SessionFollower:
    def __init__(
        self,
        watcher: Watcher,
        watch: Watch,
        key: SessionKey,
        cursor: SessionCursor,
        may_read: Callable[[], bool],
    ) -> None:
        self.ended = False
        self._erased = False
        self._watcher = watcher
        self._watch = watch
        self._key = key
        self._cursor = cursor
        self._may_read = may_read
        self._session_pk: int | None = None
        self._live: tuple[str, TurnFollower] | None = None

    def on_signal(self, signal: Signal) -> Iterator[SessionEvent]:
        # Another tenant's session may have the same hash.
        is_ours = signal.session_pk == self._session_pk
        if signal.kind == "text":
            if is_ours and self._live and self._live[0] == signal.turn_id:
                yield from self._tagged(signal.turn_id, self._live[1].on_text(signal.payload))
        elif is_ours or signal.kind == "check" or self._session_pk is None:
            yield from self.catch_up()

    def catch_up(self) -> Iterator[SessionEvent]:
        # If PostgreSQL is down, the poll finds this watch behind once it is back.
        self._watch.polled = _BEHIND
        with suppress(Unavailable):
            while changes := self._read():
                before = str(self._cursor)
                if (yield from self._show(changes)) or str(self._cursor) == before:
                    break
            self._watch.polled = changes and changes.progress
        if self._erased:
            yield SessionEvent("erased", str(SessionCursor()), "{}")

    def _read(self) -> Changes | None:
        cursor = self._cursor
        changes = read_changes(self._watcher.backend.db, self._key, cursor)
        if cursor.created and (changes is None or changes.created != cursor.created):
            self.ended = self._erased = True
            return None
        if changes and self._session_pk is None:
            if not self._may_read():
                self.ended = True
                return None
            self._session_pk, cursor.created = changes.progress.pk, changes.created
        return changes

    def _show(self, changes: Changes) -> Generator[SessionEvent, None, bool]:
        """Yield the events for one batch of changes, and return whether the client is then up to date."""
        cursor, messages = self._cursor, deque(changes.messages)
        # Past this seq, messages may be missing from the batch.
        whole_before = messages[-1].seq if changes.is_full else changes.progress.head_seq
        # A fork's copies belong to none of its turns.
        yield from self._messages(messages, cursor.done_seq)
        for seq, turn in changes.ended.items():
            if seq > whole_before:
                return False
            fields = turn.to_json()
            if seq > cursor.seen_seq:
                yield from self._replaced(fields)
            if seq == cursor.text_seq or (fields["output"] and not fields["replaced_by"]):
                rest = (event for event in self._follow(seq, turn).on_turn(turn) if event.kind != "done")
                yield from self._tagged(turn.id, rest)
            yield from self._messages(messages, seq)
            if seq == whole_before:
                return False
            cursor.done_seq, cursor.seen_seq = seq, max(seq, cursor.seen_seq)
            if seq == cursor.text_seq:
                cursor.text_seq, cursor.text, self._live = 0, TextCursor(), None
            yield SessionEvent("done", str(cursor), turn.text)
        if cursor.done_seq < changes.progress.head_seq - 1 or changes.is_full:
            return False
        for seq, turn in changes.open.items():
            yield from self._show_open(seq, turn)
        return cursor.seen_seq >= changes.progress.last_seq

    def _show_open(self, seq: int, turn: EncodedTurn) -> Iterator[SessionEvent]:
        cursor = self._cursor
        if seq > cursor.seen_seq:
            yield from self._replaced(turn.to_json())
        is_new, cursor.seen_seq = seq > cursor.seen_seq, max(seq, cursor.seen_seq)
        if turn.is_final:
            # It was cancelled while queued. Its `done` waits for those of the turns before it.
            return
        if seq == cursor.text_seq or (
            turn.status == TurnStatus.RUNNING and not turn.to_json()["merged_into"]
        ):
            yield from self._tagged(turn.id, self._follow(seq, turn).on_turn(turn))
        elif is_new:
            yield SessionEvent("status", str(cursor), turn.text)

    def _replaced(self, turn: Json) -> Iterator[SessionEvent]:
        """Tell the client which turns this one replaces, if any.

        The cursor moves only with the next event, so a client may be told twice.
        """
        if turn["replaces"] and self._session_pk:
            turn_ids = replaced_ids(self._watcher.backend, self._session_pk, turn["id"])
            data = jsonio.dumps({"turn_id": turn["id"], "turn_ids": turn_ids})
            yield SessionEvent("replaced", str(self._cursor), data)

    def _messages(self, messages: deque[NewMessage], up_to_seq: int) -> Iterator[SessionEvent]:
        while messages and messages[0].seq <= up_to_seq:
            self._cursor.position, self._cursor.message_seq, text = messages.popleft()
            yield SessionEvent("message", str(self._cursor), text)

    def _follow(self, seq: int, turn: EncodedTurn) -> TurnFollower:
        """The follower of this turn's live text.

        A session needs only one, since its next turn starts when this one has ended.
        """
        if seq != self._cursor.text_seq:
            self._cursor.text_seq, self._cursor.text, self._live = seq, TextCursor(), None
        if self._live is None:
            self._live = turn.id, TurnFollower(self._watcher, turn.id, self._cursor.text)
        return self._live[1]

    def _tagged(self, turn_id: str, events: Iterable[TurnEvent]) -> Iterator[SessionEvent]:
        for kind, _, data in events:
            if kind in ("tool_call", "tool_result"):
                data = jsonio.dumps({"turn_id": turn_id} | json.loads(data))
            elif kind == "approval":
                data = jsonio.dumps(json.loads(data) | {"turn_id": turn_id})
            elif kind != "status":
                data = jsonio.dumps({"turn_id": turn_id} | ({"text": data} if kind == "delta" else {}))
            yield SessionEvent(kind, str(self._cursor), data)

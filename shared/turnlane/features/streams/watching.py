"""Waiting clients. However many there are, they share one Redis connection and one PostgreSQL poll."""

import logging
import math
import threading
import time
from collections import deque
from collections.abc import Collection, Hashable, Iterator
from contextlib import contextmanager, suppress

import redis
import sqlalchemy as sa

from turnlane.bus.connection import connect
from turnlane.bus.signals import Signal, Subscriber
from turnlane.core.errors import Overloaded, Unavailable
from turnlane.core.ids import SessionKey
from turnlane.core.turn import FINAL
from turnlane.features.streams.session_changes import session_progress
from turnlane.process.requester import Requester, requester
from turnlane.process.shares import Shares
from turnlane.queue.backend import Backend
from turnlane.queue.tables import turns

log = logging.getLogger(__name__)

_POLL_SECONDS = 1.0
_POLL_SECONDS_WITHOUT_REDIS = 0.2
# A reader this far behind loses its oldest signals, and catches up from the stores.
_MAX_UNREAD = 1000
# The limit for all the browser tokens of one session. It is enough for many tabs.
MAX_WAITING_FOR_A_BROWSER = 32
CHECK = Signal("check", 0, 0, "")

# A turn's id, or a session's hash.
Topic = str | int


class Watch:
    def __init__(self, only_end: bool, session: SessionKey | None) -> None:
        self.only_end = only_end
        self.session = session
        # The turn's status and attempts when the poll last looked, or the session's progress as last read.
        self.polled: tuple[object, ...] | None = None
        self._signals: deque[Signal] = deque(maxlen=_MAX_UNREAD)
        self._arrived = threading.Event()
        self.client = requester.get()
        # The wait must end: this process is stopping, or the client has gone or lost its access.
        self.is_over = False

    def end(self) -> None:
        self.is_over = True
        self._arrived.set()

    def put(self, signal: Signal) -> None:
        self._signals.append(signal)
        self._arrived.set()

    def next(self, timeout: float) -> Signal | None:
        if not self._signals:
            self._arrived.clear()
            if not self._signals and not self.is_over:
                self._arrived.wait(timeout)
        if self.client and not self.client.has_access():
            self.is_over = True
        return self._signals.popleft() if self._signals and not self.is_over else None


class Watcher:
    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.redis = connect(backend.redis_url, connections=3)
        self.closing = False
        self._watches: dict[Topic, list[Watch]] = {}
        self._places = Shares(backend.settings.max_waiting_clients)
        self._lock = threading.Lock()
        self._subscriber = Subscriber(backend.redis_url, self._deliver)
        threading.Thread(target=self._subscriber.run, args=(lambda: self.closing,), daemon=True).start()
        threading.Thread(target=self._poll_forever, daemon=True).start()

    @property
    def hears_redis(self) -> bool:
        return self._subscriber.connected

    def redis_takes_writes(self) -> bool:
        """Whether Redis is connected and accepts a write.

        A full or read-only Redis still passes signals on, but refuses wake-ups and live text.
        """
        with suppress(redis.RedisError, OSError):
            return self.hears_redis and bool(self.redis.set("turnlane.ready", 1, ex=5))
        return False

    @contextmanager
    def watch(
        self, topic: Topic, *, only_end: bool = False, session: SessionKey | None = None
    ) -> Iterator[Watch]:
        """Collect the signals about a turn or a session.

        Start this before reading the turn, or it could end unnoticed in between.
        """
        watch = Watch(only_end, session)
        watch.is_over = self.closing
        holders = self._take_place(watch.client)
        with self._lock:
            self._watches.setdefault(topic, []).append(watch)
        try:
            yield watch
        finally:
            self._places.give_back(holders)
            with self._lock:
                self._watches[topic].remove(watch)
                if not self._watches[topic]:
                    del self._watches[topic]

    def close(self) -> None:
        """End every client's wait, so that it reconnects to another process."""
        self.closing = True
        for watches in list(self._watches.values()):
            for watch in list(watches):
                watch.end()

    def _take_place(self, client: Requester | None) -> dict[Hashable, float]:
        """Count the client among those that wait, or raise Overloaded if there are too many.

        Past the server's own connection limit, even health checks would go unanswered.
        """
        holders: dict[Hashable, float] = {}
        if client and client.ended_by:
            raise client.ended_by
        if client:
            # A single tenant may have 90% of the waiting clients, and its browser tokens 80%.
            holders[client.tenant] = 9
        if client and (session := client.browser_session):
            holders |= {(client.tenant, "browsers"): 4, session: math.inf}
        is_greedy = client and self._places.held[client.browser_session] >= MAX_WAITING_FOR_A_BROWSER
        if is_greedy or not self._places.take(holders):
            message = "This web process has too many waiting clients. Poll, or try again shortly."
            raise Overloaded(message, code="too_many_waiting", retry_after=1)
        return holders

    def _dismiss_lost_clients(self, topics: set[Topic]) -> None:
        for watch in [watch for topic in topics for watch in self._watches.get(topic, ())]:
            if watch.client and not watch.client.is_present():
                watch.end()

    def _deliver(self, signal: Signal) -> None:
        for topic in (signal.turn_id, signal.session_hash):
            for watch in tuple(self._watches.get(topic, ())):
                if signal.kind == "done" or not watch.only_end:
                    watch.put(signal)

    def _poll_forever(self) -> None:
        while not self.closing:
            # Only turns watched for a whole interval are polled: the rest will mostly end by a signal.
            earlier = set(self._watches)
            time.sleep(_POLL_SECONDS if self.hears_redis else _POLL_SECONDS_WITHOUT_REDIS)
            try:
                self._dismiss_lost_clients(earlier)
                self._poll([topic for topic in earlier if isinstance(topic, str) and topic in self._watches])
                self._poll_sessions([topic for topic in earlier if isinstance(topic, int)])
            except Unavailable:
                pass
            except Exception:
                log.exception("The poll for waiting clients failed")

    def _poll_sessions(self, hashes: list[int]) -> None:
        """Wake the streams whose session has changed.

        This also finds what sends no signal: a submit, and the erasure of an idle session.
        """
        watches = [watch for topic in hashes for watch in tuple(self._watches.get(topic, ()))]
        if keys := list({watch.session for watch in watches if watch.session}):
            found = session_progress(self.backend.db, keys)
            for watch in watches:
                if watch.session and found[watch.session] != watch.polled:
                    watch.polled = found[watch.session]
                    watch.put(CHECK)

    def _poll(self, turn_ids: list[str]) -> None:
        if not turn_ids:
            return
        with self.backend.db.connect() as db:
            found = _turn_progress(db, turn_ids)
        for turn_id in turn_ids:
            progress = found.get(turn_id)
            ended = progress is None or progress[0] in FINAL
            for watch in tuple(self._watches.get(turn_id, ())):
                if ended or (not watch.only_end and progress != watch.polled):
                    watch.put(CHECK)
                watch.polled = progress


def _turn_progress(db: sa.Connection, turn_ids: Collection[str]) -> dict[str, tuple[str, int]]:
    """The status and attempts of each turn that still exists."""
    wanted = turns.c.id == sa.any_(sa.literal(list(turn_ids), sa.ARRAY(sa.Text)))
    rows = db.execute(sa.select(turns.c.id, turns.c.status, turns.c.attempts).where(wanted))
    return {turn_id: (status, attempts) for turn_id, status, attempts in rows}

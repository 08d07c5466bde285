"""Polling for a channel's events, in the one worker that holds the channel's lease."""

import logging
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from datetime import timedelta
from functools import cache

from sqlalchemy.dialects.postgresql import insert

from turnlane.core.errors import InvalidRequest, TurnlaneError, Unavailable
from turnlane.core.ids import new_id
from turnlane.db.columns import NOW
from turnlane.features.channels.configured import Channels, OpenChannel
from turnlane.features.channels.events import Event, PlatformError
from turnlane.features.channels.receiving import UNREADABLE, Receiver
from turnlane.features.channels.tables import channel_states
from turnlane.queue.backend import Backend

log = logging.getLogger(__name__)

_LEAST_LEASE_SECONDS = 3
_MAX_PAUSE_SECONDS = 30


def keep_polling(backend: Backend) -> None:
    for poller in _pollers(backend):
        poller.renew()


@cache
def _pollers(backend: Backend) -> list["_Poller"]:
    channels = Channels(backend.config).by_name.values()
    return [_Poller(backend, channel) for channel in channels if channel.adapter.settings.poll]


class _Poller:
    """Polls one channel on a thread of its own, while this worker holds the channel's lease.

    If two pollers ever overlap, both may get an event, and the second copy is skipped as any other is.
    """

    def __init__(self, backend: Backend, channel: OpenChannel) -> None:
        self._db = backend.db
        self._lease = max(backend.settings.lease_seconds, _LEAST_LEASE_SECONDS)
        self._channel = channel
        self._receiver = Receiver(backend)
        self._id = new_id("poller")
        self._until = 0.0
        self._pause = 0.0
        self._thread = threading.Thread()

    def renew(self) -> None:
        """Take or renew the lease, unless another worker has it, and make sure that the thread is running."""
        until, state = time.monotonic() + self._lease, channel_states.c
        mine = {"poller": self._id, "poll_until": NOW + timedelta(seconds=self._lease)}
        row = insert(channel_states).values(
            tenant=self._channel.adapter.settings.tenant, name=self._channel.name, **mine
        )
        is_free = (state.poller == self._id) | state.poller.is_(None) | (state.poll_until < NOW)
        taking = row.on_conflict_do_update(index_elements=["tenant", "name"], set_=mine, where=is_free)
        with self._db.connect() as db:
            if not db.scalar(taking.returning(state.name)):
                return
        self._until = until
        if not self._thread.is_alive():
            self._thread = threading.Thread(target=self._run, name="poller", daemon=True)
            self._thread.start()

    def _holds_lease(self) -> bool:
        return time.monotonic() < self._until

    def _run(self) -> None:
        while self._holds_lease():
            try:
                self._channel.adapter.listen(self._take, self._holds_lease)
            except Exception as error:
                self._note_failure(error)
                self._pause = min(2 * self._pause or 0.5, _MAX_PAUSE_SECONDS)
                time.sleep(max(self._pause, getattr(error, "retry_after", None) or 0))

    def _take(self, events: Iterable[Event]) -> None:
        """Commit the events. An adapter also calls this with none, to say that the platform has answered."""
        try:
            self._receiver.take(self._channel, events)
        except InvalidRequest as error:
            # An unreadable event is dropped. Otherwise it would come first for ever, and no other customer would be
            # heard.
            if error.code != UNREADABLE:
                raise
        self._receiver.health.note(self._channel, "receive", worked=False)
        self._pause = 0

    def _note_failure(self, error: Exception) -> None:
        is_known = isinstance(error, PlatformError | TurnlaneError)
        reason = (
            getattr(error, "message", "") if is_known else f"See the worker's log ({type(error).__name__})."
        )
        if not self._pause:
            fields = {"channel": self._channel.name, "code": getattr(error, "code", None)}
            log.warning("A channel cannot be polled", exc_info=None if is_known else error, extra=fields)
        with suppress(Unavailable):
            self._receiver.health.note(self._channel, "receive", f"Polling has failed. {reason}")

"""Taking in a platform's events. Each is committed before the platform is told that it has arrived."""

import logging
import re
from collections.abc import Iterable, Iterator

from turnlane.core import jsonio
from turnlane.core.errors import InvalidRequest, Overloaded
from turnlane.core.ids import SessionKey, new_id
from turnlane.core.jsonio import Json
from turnlane.core.messages import Message
from turnlane.features.channels.clicking import take_click
from turnlane.features.channels.configured import OpenChannel
from turnlane.features.channels.events import Click, Event, Received, Report
from turnlane.features.channels.health import Health
from turnlane.features.channels.turns import admit, channel_turn
from turnlane.features.files.preparing import await_part, placeholder
from turnlane.features.sessions.changing import patch
from turnlane.queue.backend import Backend
from turnlane.queue.submit import announce_submitted, submit_in

log = logging.getLogger(__name__)

UNREADABLE = "unreadable_event"
_REF = re.compile(r"(\w+):(\d{1,8}):(\d+:\d+)", re.ASCII)


class Receiver:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self.health = Health(backend)

    def take(self, channel: OpenChannel, events: Iterable[Event]) -> None:
        """Commit each event in order.

        If this raises, the platform must send them all again. Those that were committed are then skipped.
        """
        for event in self._readable(channel, events):
            try:
                self._take(channel, event)
            except Overloaded as error:
                self.health.note(channel, "receive", f"A message was refused. {error.message}")
                raise
            self.health.note(channel, "receive")

    def _readable(self, channel: OpenChannel, events: Iterable[Event]) -> Iterator[Event]:
        try:
            yield from events
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            log.exception("An event could not be read", extra={"channel": channel.name})
            message = f"An event is not in the platform's format ({type(error).__name__})."
            self.health.note(channel, "receive", message)
            raise InvalidRequest(message, code=UNREADABLE) from None

    def _take(self, channel: OpenChannel, event: Event) -> None:
        if isinstance(event, Report):
            return _take_report(self._backend, channel, event)
        try:
            key = channel.session_of(event)
        except InvalidRequest:
            log.warning("An event names no sender, and was dropped", extra={"channel": channel.name})
            return None
        if isinstance(event, Click):
            take_click(self._backend, channel, key, event)
        elif event.text.strip() or event.files:
            _take_message(self._backend, channel, key, event)
        return None


def _take_message(backend: Backend, channel: OpenChannel, key: SessionKey, event: Received) -> None:
    """Submit a message as a turn, with a download job for each of its files. A copy of an earlier one is dropped."""
    settings, tenant_full = channel.adapter.settings, backend.is_full(key.tenant)
    downloads = {new_id("part"): file for file in event.files}
    new = channel_turn(channel, key, event, event.id, _message(event, list(downloads)))
    with backend.db.transaction() as db:
        if (found := admit(backend, db, channel, new, event.id, event.overheard)) is None:
            return
        # A turn answers one person, who alone may then press its buttons.
        if event.group and (settings.on_busy == "interrupt" or found["waiting"] not in (None, event.person)):
            new.on_busy = "enqueue"
        submitted = submit_in(backend, db, new, tenant_full)
        for part, file in downloads.items():
            await_part(
                db, submitted.session_pk, "download", part, {"address": new.reply_to, **file._asdict()}
            )
    announce_submitted(backend, submitted)
    if found["too_fast"] and not event.group:
        # An automatic reply at the other end would answer the agent for ever.
        patch(backend, key, {"paused": True}, must_exist=True)
        log.warning("A session was paused for too many messages", extra={"channel": channel.name})


def _message(event: Received, downloads: list[str]) -> Message:
    # In a group the text begins with its writer's name. That also keeps another member's "yes" from confirming a call.
    text = f"{event.person_name or event.person} wrote: {event.text}" if event.group else event.text
    parts: list[Json] = [{"type": "text", "text": text}] if text else []
    return {"role": "user", "content": parts + list(map(placeholder, downloads)) if downloads else text}


def _take_report(backend: Backend, channel: OpenChannel, report: Report) -> None:
    """Record what the platform says became of a part that was sent.

    A reference in another form is ignored, since another program may send from the same number.
    """
    if ours := _REF.fullmatch(report.ref):
        delivery_id, number, begun_by = ours.groups()
        backend.db.call(
            "settle_part",
            id=delivery_id,
            number=int(number),
            begun_by=begun_by,
            status="failed" if report.error else "sent",
            error=report.error and jsonio.dumps(report.error.stored()),
            tenant=channel.adapter.settings.tenant,
            address=channel.address(""),
        )

"""A press on a button: it decides an approval or answers a question, if the person is the one who was asked."""

import logging
import threading
from contextlib import suppress

import sqlalchemy as sa

from turnlane.core import jsonio
from turnlane.core.errors import Conflict, InvalidRequest, NotFound
from turnlane.core.ids import SessionKey, new_id
from turnlane.core.questions import options_of
from turnlane.db.pool import call
from turnlane.features.approvals.deciding import Verdict, decide
from turnlane.features.approvals.reading import Reach, read_approval
from turnlane.features.channels.configured import OpenChannel
from turnlane.features.channels.events import Click, PlatformError
from turnlane.features.channels.parts import NO, YES
from turnlane.features.channels.turns import admit, channel_turn
from turnlane.queue.backend import Backend
from turnlane.queue.submit import announce_submitted, submit_in
from turnlane.queue.turns import read_turn

log = logging.getLogger(__name__)


def take_click(backend: Backend, channel: OpenChannel, key: SessionKey, click: Click) -> None:
    choice, _, subject = jsonio.clean_text(click.data).partition(":")
    taken = False
    # A press that can never be taken must not fail, or a poller would get it for ever, and hear nobody else.
    with suppress(NotFound, Conflict, InvalidRequest):
        if choice in (YES, NO):
            taken = _decide(backend, key, click, subject, choice == YES)
        else:
            taken = _answer(backend, channel, key, click, subject, choice)
    refusal = None if taken else channel.adapter.settings.texts.not_open
    # The platform is waiting for the webhook's answer, so the request that acknowledges the press goes on another
    # thread.
    threading.Thread(target=_acknowledge, args=(channel, click, refusal), daemon=True).start()


def _decide(backend: Backend, key: SessionKey, click: Click, approval_id: str, approve: bool) -> bool:
    reach = Reach(key.owner, user_of=key)
    with backend.db.connect() as db:
        if not _was_asked(db, click, read_approval(db, reach, approval_id)["turn_id"]):
            return False
    decide(backend, reach, approval_id, Verdict(approve, None, "user", "button"))
    return True


def _answer(
    backend: Backend, channel: OpenChannel, key: SessionKey, click: Click, turn_id: str, choice: str
) -> bool:
    """Submit the chosen option as the answer to a turn's question, and return whether it was taken.

    A question is open until another message follows it, so a second press changes nothing.
    """
    tenant_full = backend.is_full(key.tenant)
    with backend.db.transaction() as db:
        asking = jsonio.parse(read_turn(db, key.owner, turn_id).text)
        question = asking.get("question") or {}
        choices = {str(place): each for place, each in enumerate(options_of(question.get("value")))}
        if not (choice in choices and _was_asked(db, click, turn_id)):
            return False
        new = channel_turn(channel, key, click, None, {"role": "user", "content": choices[choice]})
        new.on_busy, new.question_id = "enqueue", question["id"]
        admit(backend, db, channel, new, new_id("click"))
        submitted = submit_in(backend, db, new, tenant_full)
    announce_submitted(backend, submitted)
    return True


def _was_asked(db: sa.Connection, click: Click, turn_id: str) -> bool:
    """Whether the person who pressed is the one whom the turn addressed. Outside a group there is nobody else."""
    return click.group is None or bool(call(db, "person_asked", turn_id=turn_id) == click.person)


def _acknowledge(channel: OpenChannel, click: Click, refusal: str | None) -> None:
    try:
        channel.adapter.acknowledge(click, refusal)
    except PlatformError as error:
        log.info("A click was not acknowledged", extra={"channel": channel.name, "code": error.code})
    except Exception:
        log.exception("A click was not acknowledged", extra={"channel": channel.name})

"""A `user` approval in a conversation that the client keeps, and sends again with each message.

Its session would be erased with the reply, and the question could never be answered. So it is held for a while,
and the request that repeats the conversation and adds a yes or no goes on in it.
"""

from contextlib import suppress
from dataclasses import replace

import sqlalchemy as sa

from turnlane.core.errors import NotFound, Unavailable
from turnlane.core.ids import Owner
from turnlane.core.messages import Message, text_of
from turnlane.core.turn import EncodedTurn
from turnlane.db.columns import NOW
from turnlane.features.approvals.tables import approvals
from turnlane.features.approvals.types import yes_or_no
from turnlane.features.responses.starting import submit_to_chain, submit_unstored
from turnlane.features.responses.stored import discard_response
from turnlane.features.sessions.changing import update_session
from turnlane.queue.backend import Backend
from turnlane.queue.idempotency import fingerprint
from turnlane.queue.sessions import find_session, get_session, owned_by
from turnlane.queue.submit import NewTurn, announce_submitted
from turnlane.queue.tables import sessions, turns

HELD_SECONDS = 3600

_MARK = sa.func.json_extract_path_text(turns.c.options, "conversation")
_ASKS_USER = (approvals.c.status == "pending") & (approvals.c.decider == "user")


def submit_unkept(backend: Backend, new: NewTurn) -> EncodedTurn:
    """Submit a conversation that the client keeps, which is all in `new.input`.

    A yes or no to an open question goes on in the session that asked it. Anything else gets a new session.
    """
    given = new.input
    options = (new.options or {}) | {"conversation": _mark(new, given)}
    start = max((at + 1 for at, each in enumerate(given[:-1]) if each["role"] == "assistant"), default=0)
    new = replace(new, input=given[start:], options=options)
    is_answer = start and [each["role"] for each in new.input] == ["user"]
    is_answer = is_answer and yes_or_no(text_of(given[-1])) is not None
    if is_answer and (turn := _answer(backend, new, _mark(new, given[:-2]), text_of(given[-2]))):
        return turn
    new.options = options | {"preamble": given[:start]}
    return submit_to_chain(backend, new, None, store=False)


def discard_or_hold(backend: Backend, owner: Owner, turn: EncodedTurn) -> None:
    """Erase the turn's session, unless the user has yet to answer, or the call that they approved to be made."""
    with suppress(NotFound, Unavailable):
        with backend.db.transaction() as db:
            session = get_session(db, owner.session(turn.to_json()["session_id"]), lock=True)
            asks = sa.exists().where(approvals.c.session_pk == session.pk, _ASKS_USER)
            owes = sa.exists().where(
                turns.c.session_pk == session.pk, turns.c.owed, turns.c.finished_at.is_(None)
            )
            if is_held := db.scalar(sa.select(asks | owes)):
                update_session(db, session, {"expire_after_seconds": HELD_SECONDS})
        if is_held:
            _drop_repeats(backend, owner, turn.id)
        else:
            discard_response(backend, owner, turn)


def _mark(new: NewTurn, conversation: list[Message]) -> str:
    """A hash by which a held conversation is found again.

    It covers all by which an agent could tell two customers of one scope apart.
    """
    return fingerprint(new.agent, new.metadata, (new.options or {}).get("added_instructions"), conversation)


def _asking(owner: Owner, mark: object) -> sa.Select[int, int, str]:
    """The turns whose question is open after this conversation, the newest first."""
    return (
        sa.select(turns.c.session_pk, turns.c.seq, turns.c.output_text)
        .join(approvals, approvals.c.turn_id == turns.c.id)
        .where(owned_by(owner, approvals), _ASKS_USER, mark == _MARK)
        .order_by(turns.c.session_pk.desc())
    )


def _answer(backend: Backend, new: NewTurn, mark: str, question: str) -> EncodedTurn | None:
    """Submit a yes or no in the session that asked, or return None if that question is not open."""
    tenant_full = backend.is_full(new.session.tenant)
    with backend.db.transaction() as db:
        asked = db.execute(_asking(new.session.owner, mark)).first()
        if asked is None or not asked.output_text or asked.output_text.strip() not in question:
            return None
        is_open = (sessions.c.last_seq == asked.seq) & (sessions.c.expires_at > NOW)
        if not (session := find_session(db, (sessions.c.pk == asked.session_pk) & is_open, lock=True)):
            return None
        submitted = submit_unstored(backend, db, replace(new, session=session.key), tenant_full)
    return announce_submitted(backend, submitted)


def _drop_repeats(backend: Backend, owner: Owner, turn_id: str) -> None:
    """Expire all but the newest of the sessions that hold the same question.

    A question can be asked twice, as after Regenerate. A yes that is sent twice would then make the call twice.
    """
    with backend.db.connect() as db:
        if mark := db.scalar(sa.select(_MARK).where(turns.c.id == turn_id)):
            for pk in sorted(set(db.scalars(_asking(owner, mark))))[:-1]:
                db.execute(sessions.update().where(sessions.c.pk == pk).values(expires_at=NOW))

"""Storing recorded conversations as sessions."""

from collections.abc import Container
from typing import Literal

import sqlalchemy as sa

from turnlane.core.errors import Conflict, HistoryTampered, InvalidRequest
from turnlane.core.ids import Owner, SessionKey, new_id
from turnlane.core.jsonio import Json
from turnlane.core.messages import Message
from turnlane.core.signing import Signer
from turnlane.db.columns import NOW
from turnlane.db.pool import call
from turnlane.features.files.stored import store_files_of
from turnlane.features.files.types import by_content
from turnlane.features.installed import features
from turnlane.features.sessions.unstored import with_unstored
from turnlane.features.transfers.receiving import Received
from turnlane.features.transfers.restoring import Pending, restore_session
from turnlane.features.transfers.rows import unreadable
from turnlane.queue.backend import Backend
from turnlane.queue.history import TurnMessages, load_verified, new_messages
from turnlane.queue.records import replace_records
from turnlane.queue.sessions import SessionRow, create_session, find_session, has_key
from turnlane.queue.tables import sessions, turns

Imported = Literal["created", "extended", "unchanged"]


def import_conversation(
    backend: Backend,
    owner: Owner,
    received: Received,
    agent: str | None,
    pending: Pending | None,
    refused: Container[str],
) -> Json:
    """Store one conversation, and return its outcome.

    One that cannot be stored raises no error, so that the others go on.
    """
    conversation, name = received.conversation, agent or received.conversation.agent
    key, outcome = owner.session(conversation.id), "unchanged"
    try:
        if not received.has_every_line:
            raise InvalidRequest("Some of its lines are missing. Export it again.", code="invalid_export")
        expiry = backend.config.agent_for(owner.tenant, name).expire_after_seconds if name else None
        with backend.db.transaction() as db:
            parent_pk = _lock_parent(db, owner, received, refused)
            if is_whole := restore_session(db, backend.signer, key, received, name, parent_pk, pending):
                outcome = "created"
            elif not received.about.get("hidden") or any(received.messages()):
                columns = {"agent": name, "expire_after_seconds": expiry, "source_pk": parent_pk}
                outcome = _copy(db, backend.signer, key, received, columns)
            for feature in features():
                if feature.restore:
                    feature.restore(db, owner, conversation)
    except (Conflict, HistoryTampered, InvalidRequest) as error:
        return {"id": conversation.id, "outcome": "refused", "whole": False, "error": error.to_dict()}
    return {"id": conversation.id, "outcome": outcome, "whole": is_whole, "error": None}


def _lock_parent(db: sa.Connection, owner: Owner, received: Received, refused: Container[str]) -> int | None:
    """Lock the parent of a task or a branch and return its pk, or None if there is no parent.

    A child is refused without its parent. It would outlive that one's erasure, and a later import could not join them.
    """
    if (parent_id := received.about.get("parent")) is None:
        return None
    if not isinstance(parent_id, str):
        raise unreadable("it is damaged")
    if parent_id in refused or not (parent := find_session(db, has_key(owner.session(parent_id)), lock=True)):
        problem = f'It is a task or a branch of the session "{parent_id}", which must be imported first.'
        raise Conflict(problem, code="parent_missing")
    return parent.pk


def _copy(db: sa.Connection, signer: Signer, key: SessionKey, received: Received, columns: Json) -> Imported:
    """Store only the conversation's messages, state and settings, in a new session or at the end of the one that
    exists.
    """
    conversation = received.conversation
    columns |= {field: getattr(conversation, field) for field in ("state", "metadata", "instructions")}
    created = None
    while not (session := created or find_session(db, has_key(key), lock=True)):
        created = create_session(db, key, state_on_turn=False, **columns)
    # One at a time, so that their files are never all in memory.
    history = [stored for message in received.messages() for stored in store_files_of(db, session, [message])]
    if created:
        _append(db, signer, session, history)
    outcome = "created" if created else _extend(db, signer, session, history, columns)
    if conversation.records and history and outcome != "unchanged":
        end = db.scalar(sa.select(sessions.c.last_position).filter_by(pk=session.pk)) or 0
        replace_records(db, signer, session, conversation.records, end)
    return outcome


def _extend(
    db: sa.Connection, signer: Signer, session: SessionRow, history: list[Message], columns: Json
) -> Imported:
    """Add what a longer recording has. No stored message is ever replaced."""
    stored = [row.message for row in load_verified(db, signer, session)]
    # Its own export has the inputs of failed and waiting turns too, and they must not be stored a second time.
    if _are_same(history, with_unstored(db, {session.pk: stored})[session.pk][: len(history)]):
        history = stored
    if not _are_same(stored[: len(history)], history[: len(stored)]):
        raise Conflict(
            "A session with this id has other messages. Use another id or scope.", code="session_exists"
        )
    this_session = sessions.update().where(sessions.c.pk == session.pk)
    if session.agent is None and columns["agent"]:
        db.execute(this_session.values(agent=columns["agent"]))
        call(db, "on_session_changed", session_pk=session.pk)
    if len(history) <= len(stored):
        return "unchanged"
    # An empty history is the start of any other. Its epoch tells whether it was ever changed.
    if not stored and db.scalar(sa.select(sessions.c.epoch).filter_by(pk=session.pk)):
        problem = "Its session's messages have been erased, and the file would bring them back."
        raise Conflict(problem, code="session_exists")
    if session.ready_at is not None:
        raise Conflict("Its session has unfinished turns. Try again when they end.", code="session_busy")
    if columns["state"]:
        # The file is a later moment of this session, and its state goes with its messages.
        db.execute(this_session.values(state=columns["state"], state_on_turn=False))
    _append(db, signer, session, history[len(stored) :])
    return "extended"


def _are_same(some: list[Message], others: list[Message]) -> bool:
    return some == others or list(map(by_content, some)) == list(map(by_content, others))


def _append(db: sa.Connection, signer: Signer, session: SessionRow, added: list[Message]) -> None:
    """Append messages as a turn that calls no engine.

    It is finished on the spot, since the session is locked and idle.
    """
    turn_id, seq = new_id("turn"), session.last_seq + 1
    name = session.signed_name
    if not (rows := new_messages(signer, name, session.last_position, [TurnMessages(turn_id, seq, added)])):
        return
    turn = {"session_pk": session.pk, "seq": seq, "id": turn_id, "root_id": turn_id, "kind": "append"}
    db.execute(turns.insert(), turn | {"input": added})
    db.execute(sessions.update().where(sessions.c.pk == session.pk).values(last_seq=seq, ready_at=NOW))
    call(
        db,
        "finish_turn",
        session_pk=session.pk,
        fence=session.fence,
        last_seq=seq,
        status="completed",
        messages=rows.rows,
        seal=rows.seal,
        output="[]",
    )

"""A person says whether an unknown call happened. One transaction marks the call and queues the turn that tells."""

from typing import Any

import sqlalchemy as sa

from turnlane.core import jsonio
from turnlane.core.errors import Conflict
from turnlane.core.ids import Owner
from turnlane.core.jsonio import Json
from turnlane.core.triggers import event_message
from turnlane.db.pool import call
from turnlane.features.calls.reading import call_json, find_call, no_call
from turnlane.features.calls.types import Resolution
from turnlane.queue.backend import Backend
from turnlane.queue.sessions import SessionRow, find_session
from turnlane.queue.submit import NewTurn, Submitted, announce_submitted, submit_in
from turnlane.queue.tables import sessions, turns
from turnlane.queue.turns import find_turns

_CONFIRMED = "This call was interrupted, and staff have since confirmed that it took effect."
_MAX_QUOTED_CHARACTERS = 4000


def resolve(backend: Backend, owner: Owner, call_id: str, resolution: Resolution) -> Json:
    """Record whether an unknown call happened, and return the call. The same answer again changes nothing."""
    submitted = None
    with backend.db.transaction() as db:
        session_pk = find_call(db, owner, call_id).session_pk
        if not (session := find_session(db, sessions.c.pk == session_pk, lock=True)):
            raise no_call()
        row = find_call(db, owner, call_id)
        if row.call_status == "unknown":
            submitted = _settle(backend, db, session, row, resolution)
        elif not row.resolution:
            message = f"Only an unknown call can be resolved, and this one's status is {row.call_status}."
            raise Conflict(message, code="call_not_unknown")
        elif row.resolution["happened"] != resolution.happened:
            message = (
                f"This call was resolved the other way by {row.resolution['by']}, and that cannot change."
            )
            raise Conflict(message, code="already_resolved")
        resolved = call_json(find_call(db, owner, call_id))
    if submitted:
        announce_submitted(backend, submitted)
    return resolved


def _settle(
    backend: Backend, db: sa.Connection, session: SessionRow, row: sa.Row[Any], said: Resolution
) -> Submitted:
    (made_in,) = find_turns(db, turns.c.id == row.turn_id)
    outcome = "it took effect, so do not make it again" if said.happened else "it did not take effect"
    note = f" Their note: {jsonio.dumps(said.note)}." if said.note else ""
    text = (
        f"The outcome of the call {row.name}({(row.arguments or '')[:_MAX_QUOTED_CHARACTERS]}) was unknown. "
        f"Staff have checked, and {outcome}.{note} Tell the user the outcome."
    )
    new = NewTurn(
        session=session.key,
        input=[event_message(text)],
        trigger="event",
        owed=True,
        reply_to=made_in.reply_to,
        metadata=made_in.metadata,
    )
    submitted = submit_in(backend, db, new, tenant_full=False)
    call(
        db,
        "settle_call",
        session_pk=session.pk,
        root_id=row.root_id,
        id=row.id,
        resolution=jsonio.dumps(said.model_dump() | {"turn_id": new.id}),
        result=jsonio.dumps(_CONFIRMED) if said.happened else None,
        by_person=True,
    )
    return submitted

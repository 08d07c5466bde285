"""Saving and reading a turn's steps."""

from collections.abc import Sequence

import sqlalchemy as sa

from turnlane.core import jsonio
from turnlane.core.jsonio import Json
from turnlane.core.messages import Message
from turnlane.core.step import SavedStep
from turnlane.db.pool import Database, call
from turnlane.queue.claim import Claim, LeaseLost
from turnlane.queue.sessions import find_session
from turnlane.queue.tables import sessions, steps, turns
from turnlane.runtime.state_changes import merge_changes


def encode_steps(new: Sequence[SavedStep]) -> str:
    fields = ((step, step.__slots__) for step in new)
    return jsonio.dumps(
        [
            {name: value for name in names if (value := getattr(step, name)) is not None}
            for step, names in fields
        ]
    )


def save_steps(
    db: Database,
    claim: Claim,
    worker: str,
    new: Sequence[SavedStep],
    kept: int = 0,
    messages: list[Message] | None = None,
    draft: tuple[int, list[Json]] | None = None,
) -> bool:
    """Store steps, and return False if the fence has moved. Model calls and the ends of steps are stored even then.

    With `messages`, the turn's progress becomes its first `kept` messages and then these. `draft` says the
    same of the session's draft.
    """
    arguments = {
        "session_pk": claim.session_pk,
        "fence": claim.fence,
        "seq": claim.inputs[-1].seq,
        "worker": worker,
        "steps": encode_steps(new),
        "kept": kept,
        "messages": None if messages is None else jsonio.dumps(messages),
        "draft": draft and jsonio.dumps(draft),
        "has_changes": any(step.changes for step in new),
    }
    held: bool | None = db.batched.call("save_steps", **arguments)
    if held is None:
        with db.transaction() as connection:
            _merge_late(connection, claim, new)
            call(connection, "save_steps", merging=True, **arguments)
    return bool(held)


def _merge_late(db: sa.Connection, claim: Claim, new: Sequence[SavedStep]) -> None:
    """Put the changes of steps that ended after their turn into the session's state, since nothing else will."""
    if not (session := find_session(db, sessions.c.pk == claim.session_pk, lock=True)):
        return
    turn_has_ended = sa.exists().where(turns.c.id == claim.turn_id, turns.c.finished_at.is_not(None))
    running = sa.select(steps.c.id).filter_by(session_pk=session.pk, root_id=claim.root_id, status="running")
    if unsaved := set(db.scalars(running.where(turn_has_ended, steps.c.id.in_([step.id for step in new])))):
        for step in (step for step in new if step.id in unsaved):
            merge_changes(session.state, step.changes)
        db.execute(
            sessions.update().filter_by(pk=session.pk).values(state=session.state, state_on_turn=False)
        )


def read_step(db: Database, session_pk: int, step: SavedStep) -> SavedStep:
    if not (found := db.call("saved_steps", session_pk=session_pk, root_id=step.root_id, id=step.id)):
        raise LeaseLost
    return SavedStep.read(found[0])


def settle_call(db: sa.Connection, session_pk: int, step: SavedStep) -> SavedStep:
    """Store the `resolution` and the `result` of an unknown call, unless it is known by now. Returns it as it is."""
    found = call(
        db,
        "settle_call",
        session_pk=session_pk,
        root_id=step.root_id,
        id=step.id,
        resolution=jsonio.dumps(step.resolution),
        result=None if step.result is None else jsonio.dumps(step.result),
    )
    if found is None:
        raise LeaseLost
    return SavedStep.read(found)


def own_steps(db: sa.Connection, session_pk: int, root_id: str, turn_id: str) -> list[SavedStep]:
    saved = call(db, "saved_steps", session_pk=session_pk, root_id=root_id) or ()
    return [SavedStep.read(step) for step in saved if step["turn_id"] == turn_id]

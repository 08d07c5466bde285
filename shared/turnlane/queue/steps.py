"""Saving and reading a turn's steps."""

from collections.abc import Sequence

import sqlalchemy as sa

from turnlane.core import jsonio
from turnlane.core.jsonio import Json
from turnlane.core.messages import Message
from turnlane.core.step import SavedStep
from turnlane.db.pool import Database, call
from turnlane.queue.claim import Claim, LeaseLost
from turnlane.runtime.state_changes import state_after


def encode_steps(new: Sequence[SavedStep]) -> str:
    return jsonio.dumps([{name: getattr(step, name) for name in step.__slots__} for step in new])


def save_steps(
    db: Database, claim: Claim, worker: str, new: Sequence[SavedStep], progress: list[Message] | None = None
) -> bool:
    """False if the fence has moved. Model calls and the ends of steps are stored even then."""
    held: bool = db.batched.call(
        "save_steps",
        session_pk=claim.session_pk,
        fence=claim.fence,
        seq=claim.inputs[-1].seq,
        worker=worker,
        steps=encode_steps(new),
        progress=None if progress is None else jsonio.dumps(progress),
    )
    return held


def read_step(db: Database, claim: Claim, step_id: str) -> SavedStep:
    if not (found := db.call("saved_steps", session_pk=claim.session_pk, root_id=claim.root_id, id=step_id)):
        raise LeaseLost
    return SavedStep.read(found[0])


def state_after_steps(
    db: sa.Connection, session_pk: int, root_id: str, turn_id: str, state: Json
) -> Json | None:
    """The session's state once a turn that gives no reply has ended. None if its steps changed nothing."""
    saved = call(db, "saved_steps", session_pk=session_pk, root_id=root_id) or ()
    return state_after(state, (SavedStep.read(step) for step in saved if step["turn_id"] == turn_id))

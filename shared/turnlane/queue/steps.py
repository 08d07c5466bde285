"""Saving and reading a turn's steps."""

from collections.abc import Sequence

import sqlalchemy as sa

from turnlane.core import jsonio
from turnlane.core.ids import Owner
from turnlane.core.jsonio import Json
from turnlane.core.messages import Message
from turnlane.core.pages import PageRequest
from turnlane.core.state_changes import state_after
from turnlane.core.step import SavedStep, Step
from turnlane.db.functions import sql_function
from turnlane.db.paging import read_page
from turnlane.db.pool import Database, call
from turnlane.db.rows import typed
from turnlane.queue.backend import Backend
from turnlane.queue.claim import Claim, LeaseLost
from turnlane.queue.sessions import owned_by
from turnlane.queue.tables import sessions, steps, turns
from turnlane.queue.turns import no_turn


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


def list_steps(backend: Backend, owner: Owner, turn_id: str, page: PageRequest) -> Json:
    found = sa.select(turns.c.session_pk, turns.c.root_id).join(sessions)
    with backend.db.connect() as db:
        turn = db.execute(found.where(turns.c.id == turn_id, owned_by(owner))).first()
    if turn is None:
        raise no_turn()
    of_turn = (
        (steps.c.session_pk == turn.session_pk)
        & (steps.c.root_id == turn.root_id)
        & (steps.c.turn_id == turn_id)
    )
    shown = [column for column in steps.c if column.name in Step.model_fields.keys() - {"status"}]
    query = sa.select(*shown, sql_function.step_status(sa.literal_column("steps")).label("status"))
    return read_page(
        backend.db,
        query.where(of_turn),
        page,
        [steps.c.attempt, steps.c.started_at, steps.c.id],
        of_turn & (steps.c.id == page.after),
        lambda row: typed(Step, row).model_dump(mode="json"),
    )

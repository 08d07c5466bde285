"""Listing the steps of a turn."""

import sqlalchemy as sa

from turnlane.core.ids import Owner
from turnlane.core.jsonio import Json
from turnlane.core.pages import PageRequest
from turnlane.db.functions import sql_function
from turnlane.db.paging import read_page
from turnlane.db.rows import typed
from turnlane.features.turns.types import Step
from turnlane.queue.backend import Backend
from turnlane.queue.sessions import owned_by
from turnlane.queue.tables import sessions, steps, turns
from turnlane.queue.turns import no_turn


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

"""Reading turns, as rows and in their public form."""

from typing import Any, Literal, NamedTuple

import sqlalchemy as sa

from turnlane.config.agents import OnBusy
from turnlane.core.errors import Conflict, NotFound
from turnlane.core.ids import Owner
from turnlane.core.jsonio import Json
from turnlane.core.messages import Message
from turnlane.core.triggers import Trigger
from turnlane.core.turn import EncodedTurn, TurnStatus
from turnlane.core.turn_options import TurnOptions
from turnlane.db.functions import sql_function
from turnlane.db.rows import read_all
from turnlane.queue.backend import Backend
from turnlane.queue.progress import PROGRESS, put_together
from turnlane.queue.sessions import SessionRow, find_session, owned_by
from turnlane.queue.tables import sessions, turns


class TurnRow(NamedTuple):
    session_pk: int
    seq: int
    id: str
    root_id: str
    kind: Literal["reply", "append"]
    agent: str | None
    on_busy: OnBusy
    status: TurnStatus
    input: list[Message]
    output: list[Message] | None
    merged_into: str | None
    replaced_by: str | None
    error: Json | None
    metadata: Json
    options: TurnOptions | None
    # None unless it is unfinished and has saved a step.
    progress: list[Message] | None
    reply_to: str | None
    reply_to_is_default: bool | None
    attempts: int
    owed: bool
    trigger: Trigger


TURN_JSON = sql_function.turn_json(sa.literal_column("turns"), sa.literal_column("sessions"))


def no_turn() -> NotFound:
    return NotFound("There is no such turn in this scope.", code="turn_not_found")


def check_not_replaced(turn: TurnRow, param: str | None = None) -> None:
    if turn.replaced_by:
        message = f"That turn has left the history: it was replaced by turn {turn.replaced_by}."
        raise Conflict(message, code="turn_replaced", param=param)


def get_turn(backend: Backend, owner: Owner, turn_id: str) -> EncodedTurn:
    with backend.db.connect() as db:
        return read_turn(db, owner, turn_id)


def read_turn(db: sa.Connection, owner: Owner, turn_id: str) -> EncodedTurn:
    query = sa.select(turns.c.id, turns.c.status, TURN_JSON).select_from(turns.join(sessions))
    row = db.execute(query.where(turns.c.id == turn_id, owned_by(owner))).first()
    if row is None:
        raise no_turn()
    return EncodedTurn(*row)


def read_progress(backend: Backend, turn_id: str) -> list[Message]:
    """The tool calls and results that an unfinished turn has saved."""
    with backend.db.connect() as db:
        return put_together(db.scalar(sa.select(PROGRESS).where(turns.c.id == turn_id)))


def find_turns(db: sa.Connection, *where: sa.ColumnElement[bool]) -> list[TurnRow]:
    query = sa.select(turns, PROGRESS.label("progress")).where(*where).order_by(turns.c.seq)
    found: list[Any] = read_all(db, TurnRow, query)
    return [turn._replace(progress=put_together(turn.progress)) if turn.progress else turn for turn in found]


def lock_session_of_turn(db: sa.Connection, owner: Owner, turn_id: str) -> tuple[SessionRow, TurnRow]:
    """Lock the turn's session, and return both. The turn is read after the lock is held, so it is current."""
    session_pk = sa.select(turns.c.session_pk).where(turns.c.id == turn_id).scalar_subquery()
    session = find_session(db, (sessions.c.pk == session_pk) & owned_by(owner), lock=True)
    if session is None:
        raise no_turn()
    return session, find_turns(db, turns.c.id == turn_id)[0]


def is_persons_reply(rows: sa.FromClause) -> sa.ColumnElement[bool]:
    """The condition that a turn is a reply by a member of staff. `rows` is the table of turns, or an alias of it."""
    return rows.c.options.op("->")(sa.literal_column("'as_reply'")).is_not(None)

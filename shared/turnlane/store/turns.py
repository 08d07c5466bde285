"""Reading and listing turns."""

import json
from collections.abc import Collection
from typing import Any, NamedTuple

import sqlalchemy as sa

from turnlane.core.errors import NotFound
from turnlane.core.ids import Owner
from turnlane.core.jsonio import Json
from turnlane.store.paging import PageRequest, read_page
from turnlane.store.sessions import SessionRow, find_session, owned_by
from turnlane.store.tables import UNFINISHED, sessions, turns

TurnRow = sa.Row[Any]

TURN_JSON = sa.func.turnlane.turn_json(sa.literal_column("turns"), sa.literal_column("sessions"))
_WITH_SESSION = turns.join(sessions)


class Turn(NamedTuple):
    """A turn in its public form. PostgreSQL writes `text`, and most readers pass it on unparsed."""

    id: str
    status: str
    text: str

    @property
    def is_final(self) -> bool:
        return self.status not in UNFINISHED

    def to_json(self) -> Json:
        turn: Json = json.loads(self.text)
        return turn


def no_turn() -> NotFound:
    return NotFound("There is no such turn in this scope.", code="turn_not_found")


def get_turn(db: sa.Connection, owner: Owner, turn_id: str) -> Turn:
    query = sa.select(turns.c.id, turns.c.status, TURN_JSON).select_from(_WITH_SESSION)
    row = db.execute(query.where(turns.c.id == turn_id, owned_by(owner))).first()
    if row is None:
        raise no_turn()
    return Turn(*row)


def lock_session_of_turn(db: sa.Connection, owner: Owner, turn_id: str) -> tuple[SessionRow, TurnRow]:
    """The turn is read after the lock is held, so it is current."""
    session_pk = sa.select(turns.c.session_pk).where(turns.c.id == turn_id).scalar_subquery()
    session = find_session(db, (sessions.c.pk == session_pk) & owned_by(owner), lock=True)
    if session is None:
        raise no_turn()
    return session, db.execute(turns.select().where(turns.c.id == turn_id)).one()


def turn_progress(db: sa.Connection, turn_ids: Collection[str]) -> dict[str, tuple[str, int]]:
    """The status and attempts of each turn that still exists."""
    wanted = turns.c.id == sa.any_(sa.literal(list(turn_ids), sa.ARRAY(sa.Text)))
    rows = db.execute(sa.select(turns.c.id, turns.c.status, turns.c.attempts).where(wanted))
    return {turn_id: (status, attempts) for turn_id, status, attempts in rows}


def list_session_turns(db: sa.Connection, session_pk: int, page: PageRequest) -> Json:
    in_session = turns.c.session_pk == session_pk
    query = sa.select(TURN_JSON).select_from(_WITH_SESSION).where(in_session)
    cursor = in_session & (turns.c.id == page.after)
    return read_page(db, query, page, sort_by=[turns.c.seq], cursor=cursor, to_json=_parse)


def list_turns_by_status(db: sa.Connection, owner: Owner, status: str, page: PageRequest) -> Json:
    """Failed turns have an index of their own. Unfinished ones are found through their busy sessions."""
    # The planner can match a partial index only against a status written into the statement.
    has_status = turns.c.status == sa.literal(status, literal_execute=True)
    query = (
        sa.select(TURN_JSON).select_from(_WITH_SESSION).where(owned_by(owner), ~sessions.c.hidden, has_status)
    )
    if status in UNFINISHED:
        query = query.where(
            sessions.c.ready_at.is_not(None), sessions.c.priority == 0, turns.c.seq >= sessions.c.head_seq
        )
    cursor = (turns.c.id == page.after) & (turns.c.session_pk == sessions.c.pk) & owned_by(owner)
    return read_page(db, query, page, sort_by=[turns.c.id], cursor=cursor, to_json=_parse)


def _parse(row: sa.Row[Any]) -> Json:
    turn: Json = json.loads(row[0])
    return turn

"""Reading and listing sessions, their messages and their turns."""

import json
from typing import Any

import sqlalchemy as sa

from turnlane.core.ids import Scopes, SessionKey
from turnlane.core.jsonio import Json
from turnlane.core.pages import PageRequest
from turnlane.core.turn import FINAL
from turnlane.db.paging import read_page
from turnlane.features.sessions.listed import CHAIN_PREFIX, is_listed
from turnlane.features.sessions.types import Session
from turnlane.queue.backend import Backend
from turnlane.queue.history import message_json
from turnlane.queue.retry import IS_UNANSWERED
from turnlane.queue.sessions import SessionRow, get_session, owned_by
from turnlane.queue.tables import messages, sessions, turns
from turnlane.queue.turns import TURN_JSON

_TURNS = sa.select(TURN_JSON).select_from(turns.join(sessions))
_LARGE = [turns.c.input, turns.c.output]


def session_json(row: SessionRow) -> Json:
    fields = {name: value for name, value in row._asdict().items() if name in Session.model_fields}
    fields |= {"busy": row.ready_at is not None, "turn_count": row.last_seq}
    fields["holds_responses"] = row.hidden and row.id.startswith(CHAIN_PREFIX)
    return Session(**fields).model_dump(mode="json")


def read_session(backend: Backend, key: SessionKey) -> SessionRow:
    with backend.db.connect() as db:
        return get_session(db, key)


def list_messages(backend: Backend, key: SessionKey, page: PageRequest) -> Json:
    in_session = messages.c.session_pk == read_session(backend, key).pk
    cursor = in_session & (messages.c.id == page.after)
    return read_page(
        backend.db,
        messages.select().where(in_session),
        page,
        [messages.c.position],
        cursor,
        message_json,
        [messages.c.message],
    )


def list_turns(backend: Backend, key: SessionKey, page: PageRequest) -> Json:
    in_session = turns.c.session_pk == read_session(backend, key).pk
    cursor = in_session & (turns.c.id == page.after)
    return read_page(backend.db, _TURNS.where(in_session), page, [turns.c.seq], cursor, _parse, _LARGE)


def list_turns_by_status(
    backend: Backend,
    owner: Scopes,
    status: str,
    page: PageRequest,
    include_responses: bool = False,
    unanswered: bool = False,
) -> Json:
    """List the turns of all sessions that have one status.

    Failed turns have an index of their own. Unfinished ones are found through their busy sessions.
    """
    # The planner can match a partial index only against a status written into the statement.
    query = _TURNS.where(
        owned_by(owner),
        is_listed(include_responses),
        turns.c.status == sa.literal(status, literal_execute=True),
    )
    if unanswered:
        query = query.where(IS_UNANSWERED)
    if status not in FINAL:
        query = query.where(
            sessions.c.ready_at.is_not(None), sessions.c.priority == 0, turns.c.seq >= sessions.c.head_seq
        )
    cursor = (turns.c.id == page.after) & (turns.c.session_pk == sessions.c.pk) & owned_by(owner)
    return read_page(backend.db, query, page, [turns.c.id], cursor, _parse, _LARGE)


def _parse(row: sa.Row[Any]) -> Any:
    return json.loads(row[0])

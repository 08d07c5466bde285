"""Reading and listing the calls that have started. One that waits for a person is an approval until then."""

from typing import Any

import sqlalchemy as sa

from turnlane.core.errors import InvalidRequest, NotFound
from turnlane.core.ids import Owner, Scopes, check_session_id
from turnlane.core.jsonio import Json, parse
from turnlane.core.pages import PageRequest
from turnlane.core.sent import iso
from turnlane.db.functions import sql_function
from turnlane.db.paging import read_page
from turnlane.features.calls.tables import IS_CALL, IS_UNSETTLED
from turnlane.features.calls.types import CallStatus, Resolution, advice_on_unknown
from turnlane.queue.backend import Backend
from turnlane.queue.sessions import owned_by
from turnlane.queue.tables import sessions, steps

_STATUS = sql_function.call_status(sa.literal_column("steps"))
_first = steps.alias("first")
# A turn that reuses a call saves it again under the same id. The call is the first of those rows.
_IS_COPY = sa.exists().where(
    _first.c.id == steps.c.id, sa.text("first.kind = 'tool'"), _first.c.started_at < steps.c.started_at
)
CALLS = (
    sa.select(steps, sessions.c.scope, sessions.c.id.label("session_id"), _STATUS.label("call_status"))
    .join_from(steps, sessions)
    .where(IS_CALL, steps.c.held_for.is_(None), ~_IS_COPY, sessions.c.priority == 0)
)


def no_call() -> NotFound:
    return NotFound("There is no such call in this scope.", code="call_not_found")


def list_calls(
    backend: Backend,
    owner: Scopes,
    page: PageRequest,
    *,
    status: CallStatus | None = None,
    session_id: str | None = None,
    tool: str | None = None,
) -> Json:
    query = CALLS.where(owned_by(owner))
    if status is not None:
        query = query.where(status == _STATUS, IS_UNSETTLED if status == "unknown" else sa.true())
    if session_id is not None:
        query = query.where(sessions.c.id == check_session_id(session_id))
    if tool is not None:
        query = query.where(steps.c.name == tool)
    named = sa.and_(
        IS_CALL, ~_IS_COPY, steps.c.id == page.after, steps.c.session_pk == sessions.c.pk, owned_by(owner)
    )
    return read_page(
        backend.db, query, page, [steps.c.id], named, call_json, [steps.c.arguments, steps.c.result]
    )


def get_call(backend: Backend, owner: Owner, call_id: str) -> Json:
    with backend.db.connect() as db:
        return call_json(find_call(db, owner, call_id))


def find_call(db: sa.Connection, owner: Owner, call_id: str) -> sa.Row[Any]:
    if (row := db.execute(CALLS.where(owned_by(owner), steps.c.id == call_id)).first()) is None:
        raise no_call()
    return row


def unknown_calls(db: sa.Connection, session_pk: int) -> list[Json]:
    query = CALLS.where(steps.c.session_pk == session_pk, IS_UNSETTLED, _STATUS == "unknown")
    return [call_json(row) for row in db.execute(query.order_by(steps.c.id).limit(5))]


def call_json(row: sa.Row[Any]) -> Json:
    same = ("id", "scope", "session_id", "turn_id", "agent", "result", "idempotency_key")
    return {name: getattr(row, name) for name in same} | {
        "object": "call",
        "tool": row.name,
        "arguments": row.arguments and _parsed(row.arguments),
        "status": row.call_status,
        "resolution": row.resolution and Resolution(**row.resolution).model_dump(),
        "advice": advice_on_unknown(row.name) if row.call_status == "unknown" else None,
        "started_at": iso(row.started_at),
        "finished_at": iso(row.finished_at),
    }


def _parsed(arguments: str) -> Any:
    try:
        return parse(arguments)
    except InvalidRequest:
        return arguments

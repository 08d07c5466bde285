"""Adding, listing and removing a session's schedules."""

import json
from typing import Any

import sqlalchemy as sa

from turnlane.core import jsonio
from turnlane.core.errors import Conflict, NotFound
from turnlane.core.ids import SessionKey
from turnlane.core.jsonio import Json
from turnlane.core.pages import PageRequest, as_list
from turnlane.core.urls import without_password
from turnlane.db.columns import NOW
from turnlane.db.functions import sql_function
from turnlane.db.pool import call
from turnlane.features.schedules.tables import schedules
from turnlane.features.schedules.types import MAX_SCHEDULES, NewSchedule, Schedule, too_many_schedules
from turnlane.features.sessions.erased import lock_unless_erased
from turnlane.queue.backend import Backend
from turnlane.queue.idempotency import Once, fingerprint
from turnlane.queue.sessions import SessionRow, get_session
from turnlane.queue.tables import sessions

_IS_LIVE = ~sql_function.is_overtaken(sa.literal_column("schedules"), type_=sa.Boolean)


def add_schedule(
    backend: Backend,
    key: SessionKey,
    new: NewSchedule,
    *,
    agent: str | None = None,
    callback_url: str | None = None,
    metadata: Json | None = None,
    idempotency_key: str | None = None,
) -> Json:
    """Add a schedule, or replace the one with its key.

    Like any first write, this creates the session, unless that was erased.
    """
    with backend.db.transaction() as db:
        session = lock_unless_erased(db, key)
        once = Once(db, session.pk, idempotency_key, fingerprint("schedule", new.model_dump(mode="json")))
        if once.earlier:
            return dict(json.loads(once.earlier))
        _settle_agent(backend, db, session, agent)
        stored = new.stored(db.execute(sa.select(NOW)).scalar_one())
        if len(schedule_keys(db, session.pk) - {stored["key"]}) >= MAX_SCHEDULES:
            raise too_many_schedules()
        call(
            db,
            "put_schedule",
            session_pk=session.pk,
            new=jsonio.dumps(stored),
            seq=session.last_seq,
            callback_url=callback_url,
            metadata=jsonio.dumps(metadata or {}),
        )
        row = db.execute(schedules.select().filter_by(session_pk=session.pk, key=stored["key"])).one()
        made = _schedule_json(row, key)
        # The whole answer, since the schedule may have fired by the time that the request is repeated.
        once.remember(session.pk, jsonio.dumps(made))
        return made


def list_schedules(backend: Backend, key: SessionKey, page: PageRequest) -> Json:
    """List a session's schedules by key.

    `after` need not be there any more, since a schedule may fire between two pages.
    """
    descending, name = page.order == "desc", schedules.c.key
    with backend.db.connect() as db:
        query = schedules.select().where(schedules.c.session_pk == get_session(db, key).pk, _IS_LIVE)
        if page.after is not None:
            query = query.where(name < page.after if descending else name > page.after)
        rows = db.execute(query.order_by(name.desc() if descending else name)).all()
    return as_list([_schedule_json(row, key) for row in rows[: page.limit]], has_more=len(rows) > page.limit)


def remove_schedule(backend: Backend, key: SessionKey, schedule_key: str) -> None:
    with backend.db.transaction() as db:
        session = get_session(db, key, lock=True)
        if schedule_key not in schedule_keys(db, session.pk):
            message = "This session has no such schedule. It may have fired already."
            raise NotFound(message, code="schedule_not_found")
        call(db, "drop_schedule", session_pk=session.pk, key=schedule_key)


def schedule_keys(db: sa.Connection, session_pk: int) -> set[str]:
    return set(db.scalars(sa.select(schedules.c.key).where(schedules.c.session_pk == session_pk, _IS_LIVE)))


def _settle_agent(backend: Backend, db: sa.Connection, session: SessionRow, agent: str | None) -> None:
    if agent is None or agent == session.agent:
        return
    backend.config.agent_for(session.tenant, agent)
    if session.agent is not None:
        message = f'This session belongs to agent "{session.agent}", which gets its schedules.'
        raise Conflict(message, code="agent_mismatch", param="agent")
    db.execute(sessions.update().filter_by(pk=session.pk).values(agent=agent))
    call(db, "on_session_changed", session_pk=session.pk)


def _schedule_json(row: sa.Row[Any], session: SessionKey) -> Json:
    fields = {name: value for name, value in row._asdict().items() if name in Schedule.model_fields}
    fields["callback_url"] = row.callback_url and without_password(row.callback_url)
    unless = row.unless_user_writes_after is not None
    return Schedule(id=row.key, session_id=session.id, unless_user_writes=unless, **fields).model_dump(
        mode="json"
    )

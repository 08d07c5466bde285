"""Reading and listing tasks."""

from typing import Any

import sqlalchemy as sa

from turnlane.core.errors import NotFound
from turnlane.core.ids import Owner, Scopes, check_session_id
from turnlane.core.jsonio import Json
from turnlane.core.pages import PageRequest
from turnlane.core.sent import iso
from turnlane.db.functions import sql_function
from turnlane.db.paging import read_page
from turnlane.features.tasks.tables import tasks
from turnlane.features.tasks.types import TaskStatus
from turnlane.queue.backend import Backend
from turnlane.queue.sessions import owned_by
from turnlane.queue.tables import sessions

_child, _below = sessions.alias("child"), tasks.alias("below")
_WAITING_FOR = sa.select(sql_function.task_waits_for(_child.table_valued())).where(
    _child.c.pk == tasks.c.child_pk, tasks.c.status == "running"
)
_SUBTASKS = sa.select(sa.func.count()).where(_below.c.session_pk == tasks.c.child_pk)
_IN_PARENT = tasks.c.session_pk == sessions.c.pk
_TASKS = sa.select(
    tasks,
    sessions.c.scope,
    sessions.c.id.label("session_id"),
    _WAITING_FOR.scalar_subquery().label("waiting_for"),
    _SUBTASKS.scalar_subquery().label("subtasks"),
).where(_IN_PARENT)


def no_task() -> NotFound:
    return NotFound("There is no such task in this scope.", code="task_not_found")


def list_tasks(
    backend: Backend, owner: Scopes, page: PageRequest, session_id: str | None, status: TaskStatus | None
) -> Json:
    query = _TASKS.where(owned_by(owner))
    if session_id is not None:
        query = query.where(sessions.c.id == check_session_id(session_id))
    if status is not None:
        query = query.where(tasks.c.status == status)
    named = sa.and_(tasks.c.id == page.after, _IN_PARENT, owned_by(owner))
    return read_page(backend.db, query, page, [tasks.c.created_at, tasks.c.id], named, task_json)


def get_task(backend: Backend, owner: Owner, task_id: str) -> Json:
    with backend.db.connect() as db:
        return task_json(find_task(db, owner, task_id))


def find_task(db: sa.Connection, owner: Owner, task_id: str) -> sa.Row[Any]:
    if (row := db.execute(_TASKS.where(owned_by(owner), tasks.c.id == task_id)).first()) is None:
        raise no_task()
    return row


def task_json(row: sa.Row[Any]) -> Json:
    same = (
        "id",
        "scope",
        "session_id",
        "turn_id",
        "agent",
        "status",
        "waiting_for",
        "result_turn_id",
        "subtasks",
    )
    times = {"created_at": iso(row.created_at), "finished_at": iso(row.finished_at)}
    return {name: getattr(row, name) for name in same} | {"object": "task", **times}

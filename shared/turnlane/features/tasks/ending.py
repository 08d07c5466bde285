"""Ending a task. One transaction marks it, stops what is left in the child, and queues the turn with the result."""

from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from typing import Any

import sqlalchemy as sa

from turnlane.core.errors import InvalidRequest
from turnlane.core.ids import Owner
from turnlane.core.jsonio import Json
from turnlane.db.columns import NOW
from turnlane.db.pool import call
from turnlane.features.tasks.reading import find_task, no_task, task_json
from turnlane.features.tasks.tables import tasks
from turnlane.features.tasks.types import TaskResult
from turnlane.queue.backend import Backend
from turnlane.queue.cancel import cancel_unfinished
from turnlane.queue.jobs import Job, drop_job, put_job, take_job
from turnlane.queue.sessions import SessionRow, find_session
from turnlane.queue.submit import NewTurn, Submitted, announce_submitted, submit_in
from turnlane.queue.tables import sessions, turns
from turnlane.queue.turns import find_turns


def end_if_done(backend: Backend, job: Job) -> None:
    """Do a task's job: end the task if its child is done, and otherwise queue another look at it."""
    with backend.db.transaction() as db:
        if not (parent := take_job(db, job)):
            return
        task = db.execute(tasks.select().filter_by(id=job.key)).one()
        try:
            if task.status != "running":
                announce = _tell_again(backend, db, parent, task)
            elif (outcome := call(db, "task_outcome", id=task.id))["status"]:
                announce = _end(backend, db, parent, task, outcome)
            else:
                put_job(db, parent.pk, "task", task.id, call(db, "next_look", began=task.created_at))
                return
        except InvalidRequest:
            later = call(db, "try_again_at", due_at=task.created_at, lacked_agent=parent.agent)
            put_job(db, parent.pk, "task", task.id, later)
            return
    announce()


def cancel_task(backend: Backend, owner: Owner, task_id: str) -> Json:
    """Cancel a task, and return it.

    One that has ended is returned as it is, and one whose child is done keeps its result.
    """
    announce = None
    with backend.db.transaction() as db:
        parent_pk = find_task(db, owner, task_id).session_pk
        if not (parent := find_session(db, sessions.c.pk == parent_pk, lock=True)):
            raise no_task()
        if (task := find_task(db, owner, task_id)).status == "running":
            find_session(db, sessions.c.pk == task.child_pk, lock=True)
            outcome = call(db, "task_outcome", id=task.id)
            announce = _end(backend, db, parent, task, outcome | {"status": outcome["status"] or "cancelled"})
            drop_job(db, parent.pk, "task", task.id)
        ended = task_json(find_task(db, owner, task_id))
    if announce:
        announce()
    return ended


def _end(
    backend: Backend, db: sa.Connection, parent: SessionRow, task: sa.Row[Any], outcome: Json
) -> Callable[[], object]:
    """End the task, stop its child and tell its parent. Call the function that this returns after the commit.

    Raises InvalidRequest, and changes nothing, if this process lacks the parent's agent.
    """
    result = TaskResult.of(task.id, task.agent, outcome["status"], outcome["output_text"], outcome["error"])
    submitted = _tell(backend, db, parent, task, result) if outcome["is_heard"] else None
    stopped = []
    if child := find_session(db, sessions.c.pk == task.child_pk, lock=True):
        stopped = cancel_unfinished(db, child) if child.ready_at else []
        call(db, "on_task_ended", session_pk=child.pk)
    db.execute(tasks.update().filter_by(id=task.id).values(status=result.status, finished_at=NOW))

    def announce() -> None:
        if child:
            backend.announce(child.hash, child.pk, stopped)
        if submitted:
            announce_submitted(backend, submitted)

    return announce


def _tell_again(
    backend: Backend, db: sa.Connection, parent: SessionRow, task: sa.Row[Any]
) -> Callable[[], object]:
    """Give the parent a task's result again, after an edit has taken it out of the history.

    If the result's own turn was regenerated, the history still has it, and nothing is submitted.
    """
    given = find_turns(db, turns.c.session_pk == parent.pk, turns.c.trigger == "task")
    results = [(turn, result) for turn in given if (result := (turn.options or {}).get("task"))]
    own = [(turn, result) for turn, result in results if result["id"] == task.id]
    if not own or not all(turn.replaced_by for turn, _ in own):
        return lambda: None
    return partial(announce_submitted, backend, _tell(backend, db, parent, task, TaskResult(**own[-1][1])))


def _tell(
    backend: Backend, db: sa.Connection, parent: SessionRow, task: sa.Row[Any], result: TaskResult
) -> Submitted:
    new = NewTurn(
        session=parent.key,
        input=[result.message()],
        trigger="task",
        owed=True,
        metadata=db.scalar(sa.select(turns.c.metadata).filter_by(id=task.turn_id)),
        options={"task": asdict(result)},
    )
    submitted = submit_in(backend, db, new, tenant_full=False)
    db.execute(tasks.update().filter_by(id=task.id).values(result_turn_id=new.id))
    return submitted

"""Routes for delegated tasks: list, read and cancel."""

from flask import Response
from pydantic import Field

from turnlane.api.audit import NO_TEXT, audited, not_audited
from turnlane.api.caller import caller, needs
from turnlane.api.inputs import Routes
from turnlane.api.requests import AcrossScopes, Page
from turnlane.api.responses import json_response
from turnlane.api.shapes import list_of
from turnlane.api.state import state
from turnlane.core.pages import Order
from turnlane.core.roles import Role
from turnlane.features.tasks import ending, reading
from turnlane.features.tasks.types import Task, TaskStatus

routes = Routes("tasks", __name__, url_prefix="/v1")


class TaskSearch(AcrossScopes, Page):
    order: Order = "desc"
    status: TaskStatus | None = None
    session_id: str | None = Field(default=None, description="The session that delegated them.")


@routes.get("/tasks")
@routes.query(TaskSearch)
@routes.returns(list_of(Task))
@not_audited(NO_TEXT)
def list_tasks(query: TaskSearch) -> Response:
    """List the delegated tasks of this scope or of all, newest first."""
    scopes = query.scopes(caller().owner)
    return json_response(
        reading.list_tasks(state().backend, scopes, query.page, query.session_id, query.status)
    )


@routes.get("/tasks/<task_id>")
@routes.returns(Task)
@not_audited(NO_TEXT)
def get_task(task_id: str) -> Response:
    """Read a task."""
    return json_response(reading.get_task(state().backend, caller().owner, task_id))


@routes.post("/tasks/<task_id>/cancel")
@needs(Role.SUPPORT)
@routes.returns(Task)
@audited("task.cancelled", "tasks")
def cancel_task(task_id: str) -> Response:
    """Stop a task and those below it. Its parent gets one turn that says so."""
    return json_response(ending.cancel_task(state().backend, caller().owner, task_id))

"""The clients' methods for delegated tasks."""

from turnlane.client.calls import locate, post_once, request
from turnlane.client.exchange import Plan, Server
from turnlane.client.listings import Listing
from turnlane.features.tasks.types import Task, TaskStatus


def _locate(server: Server, task: Task | str) -> tuple[Server, str]:
    return locate(server, "/v1/tasks", task, Task, "A task id", "task_id")


def every(
    *, session_id: str | None = None, status: TaskStatus | None = None, all_scopes: bool = False
) -> Listing[Task]:
    """List the delegated tasks of this scope, or of all the tenant's, newest first."""
    wanted = {"session_id": session_id, "status": status, "all_scopes": "true" if all_scopes else None}
    return Listing("/v1/tasks", wanted, Task.model_validate)


def get(server: Server, task: Task | str) -> Plan[Task]:
    """Fetch the task as it is now."""
    server, path = _locate(server, task)
    return Task.model_validate((yield from request(server, "GET", path)))


def cancel(server: Server, task: Task | str) -> Plan[Task]:
    """Stop a task and those below it. One that has ended is returned as it is."""
    server, path = _locate(server, task)
    return Task.model_validate((yield from post_once(server, f"{path}/cancel", {}, None)))

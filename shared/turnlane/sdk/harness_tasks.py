"""The harness's delegated tasks. A child is one more session of the same store."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime

from turnlane.core.jsonio import Json
from turnlane.core.messages import Message
from turnlane.features.tasks.types import Task, TaskEnd, TaskResult
from turnlane.runtime.attempt import AttemptInput


@dataclass(kw_only=True)
class Child:
    task: Task
    input: list[Message]
    metadata: Json
    # The fields of `AttemptInput` that it has from its parent.
    inherited: Json
    has_begun: bool = False
    since_last_message: bool = True
    # Its last reply, and why its last turn failed.
    text: str | None = None
    error: Json | None = None

    def inherited_by(self, attempt: AttemptInput) -> AttemptInput:
        return replace(attempt, **self.inherited)

    def result(self) -> TaskResult:
        status: TaskEnd = "failed" if self.error else "completed"
        return TaskResult.of(self.task.id, self.task.agent, status, self.text, self.error)


class Tasks:
    """All of one harness's tasks. Whoever calls a method holds the agenda's lock."""

    def __init__(self) -> None:
        self.all: dict[str, Child] = {}

    def add(self, turn: AttemptInput, task_id: str, wanted: Json, now: datetime) -> None:
        if task_id in self.all:
            return
        task = Task(
            id=task_id,
            scope=turn.scope,
            session_id=turn.session_id,
            turn_id=turn.id,
            agent=wanted["agent"],
            status="running",
            created_at=now,
        )
        inherited = {
            "depth": turn.depth + 1,
            "origin_id": turn.origin_id or turn.session_id,
            "earlier_agents": wanted["rules_of"],
            "session_metadata": turn.session_metadata,
        }
        self.all[task_id] = Child(
            task=task, input=wanted["input"], metadata=turn.metadata, inherited=inherited
        )
        if parent := self.all.get(turn.session_id):
            parent.task = parent.task.model_copy(update={"subtasks": parent.task.subtasks + 1})

    def counted(self, session_id: str) -> Json:
        """Map the tasks that count towards the session's limits to whether they run, as SQL's `counted_tasks`."""
        running = {each.task.id: each.task.status == "running" for each in self._of(session_id)}
        return {key: is_on for key, is_on in running.items() if is_on or self.all[key].since_last_message}

    def user_wrote(self, session_id: str) -> None:
        for child in self._of(session_id):
            child.since_last_message = False

    def take_new(self) -> Child | None:
        child = next((each for each in self.all.values() if not each.has_begun), None)
        if child:
            child.has_begun = True
        return child

    def take_done(self, waits_for: Callable[[str], str | None], now: datetime) -> Child | None:
        """Ends the first task in which nothing waits, and notes what those before it wait for."""
        for child in (each for each in self.all.values() if each.task.status == "running"):
            reason = waits_for(child.task.id) or (
                "task" if any(self.counted(child.task.id).values()) else None
            )
            end = {} if reason else {"status": child.result().status, "finished_at": now}
            child.task = child.task.model_copy(update={"waiting_for": reason, **end})
            if end:
                return child
        return None

    def _of(self, session_id: str) -> list[Child]:
        return [each for each in self.all.values() if each.task.session_id == session_id]

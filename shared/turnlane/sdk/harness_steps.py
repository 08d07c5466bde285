"""The harness's tool calls and steps, kept in the process by the same rules as queue/hidden_calls.sql."""

import threading
import time
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime

from turnlane.core.step import SavedStep, StepStatus


class SessionSteps:
    """One session's steps: those of its running turn, and the hidden calls of turns that have ended."""

    def __init__(self) -> None:
        self._steps: dict[str, SavedStep] = {}
        self.changed = threading.Condition()

    def __bool__(self) -> bool:
        return bool(self._steps)

    def __contains__(self, step: SavedStep) -> bool:
        return step.id in self._steps

    def of_turn(self, turn_id: str) -> list[SavedStep]:
        with self.changed:
            return [step for step in self._steps.values() if step.turn_id == turn_id]

    def hidden_from(self, turn_id: str) -> list[SavedStep]:
        with self.changed:
            others = (
                step for step in self._steps.values() if step.turn_id != turn_id and step.kind == "tool"
            )
            return [_as_of_now(step) for step in others][::-1]

    def put(self, step: SavedStep) -> None:
        with self.changed:
            self._steps[step.id] = step
            self.changed.notify_all()

    def settle(self, call: SavedStep) -> SavedStep:
        """Store what a tool's check has found, and return the call as it then is.

        A finding that it did not happen is ignored while the call is still running, since it may yet act.
        """
        with self.changed:
            known = self._steps.get(call.id, call)
            if not known.is_unsettled or (call.result is None and known.status == StepStatus.RUNNING):
                return _as_of_now(known)
            self.put(call := replace(call, hidden=call.result is not None))
            return call

    def wait_for(self, step: SavedStep, check_cancelled: Callable[[], None]) -> SavedStep:
        with self.changed:
            while (step := _as_of_now(self._steps.get(step.id, step))).status == StepStatus.RUNNING:
                check_cancelled()
                self.changed.wait(0.1)
        return step

    def end_turn(self, turn_id: str, completed: bool) -> None:
        """Forget the turn's steps, except those whose outcome the history does not show."""
        with self.changed:
            for step in list(self._steps.values()):
                if step.turn_id != turn_id:
                    step.recent = step.recent and not completed
                elif step.status == StepStatus.RUNNING or (step.unknown_at and _is_unshown(step, completed)):
                    self._steps[step.id] = replace(step, recent=True)
                else:
                    del self._steps[step.id]


def _is_unshown(call: SavedStep, completed: bool) -> bool:
    return call.is_unsettled or bool(call.hidden or (call.nested and not completed))


def _as_of_now(step: SavedStep) -> SavedStep:
    overdue = step.unknown_at and datetime.fromisoformat(step.unknown_at).timestamp() < time.time()
    return (
        replace(step, status=StepStatus.INTERRUPTED)
        if overdue and step.status == StepStatus.RUNNING
        else step
    )

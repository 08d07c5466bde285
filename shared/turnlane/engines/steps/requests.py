"""The model calls of one attempt. Each is a step that is stored with whatever is written next."""

from turnlane.core.jsonio import Json
from turnlane.core.step import SavedStep, StepStatus
from turnlane.engines import failures
from turnlane.engines.control import Control
from turnlane.engines.steps.rows import ended, new_step
from turnlane.engines.steps.usage import cost_of
from turnlane.tracing.genai import describe_end, step_span
from turnlane.tracing.spans import Span


class Requests:
    def __init__(self, run: Control) -> None:
        self._run = run
        self._open: dict[str, tuple[SavedStep, Span]] = {}

    def open(self) -> list[SavedStep]:
        return [step for step, _ in list(self._open.values())]

    def begin(self, model: str, provider: str | None = None) -> SavedStep:
        step = new_step(self._run, "model", model, None)
        self._open[step.id] = step, step_span(step, self._run.attempt, provider or self._run.agent.engine)
        return step

    def end(self, step: SavedStep, usage: Json | None, error: BaseException | None = None) -> bool:
        """False if it had ended already."""
        _, span = self._open.pop(step.id, (None, None))
        if span is None:
            return False
        status = StepStatus.FAILED if error else StepStatus.COMPLETED
        if error and self._run.hooks.cancelled:
            status, error = StepStatus.INTERRUPTED, failures.cancelled()
        step.error = failures.stored(error) if error else None
        ended(step, status)
        if usage:
            step.usage, step.cost = usage, cost_of(step.name, usage, self._run.agent.prices)
        describe_end(span, step)
        span.end()
        self._run.hooks.note(step)
        return True

    def record(self, model: str, usage: Json) -> None:
        """For a model call that the agent's own code has made."""
        self.end(self.begin(model), usage)

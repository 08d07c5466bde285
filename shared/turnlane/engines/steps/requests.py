"""The model calls of one attempt. Each is a step that is stored with whatever is written next."""

from turnlane.core.jsonio import Json
from turnlane.core.step import SavedStep, StepStatus
from turnlane.engines import causes, failures
from turnlane.engines.control import Control
from turnlane.engines.steps.prices import cost_of, provider_at
from turnlane.engines.steps.rows import ended, new_step
from turnlane.engines.steps.usage import CACHE_WRITES
from turnlane.tracing.genai import describe_end, step_span
from turnlane.tracing.spans import Span


class Requests:
    def __init__(self, run: Control) -> None:
        self._run = run
        self._open: dict[str, tuple[SavedStep, Span, str | None]] = {}

    def open(self) -> list[SavedStep]:
        return [step for step, *_ in list(self._open.values())]

    def begin(self, model: str, provider: str | None = None, url: object = None) -> SavedStep:
        """Start a model call's step.

        `provider` is what the client calls itself, and counts only if the price list does not know the `url`.
        """
        step = new_step(self._run, "model", model, None)
        provider = (provider_at(str(url)) if url else None) or provider
        span = step_span(step, self._run.attempt, provider or self._run.agent.engine)
        self._open[step.id] = step, span, provider
        return step

    def end(self, step: SavedStep, usage: Json | None, error: BaseException | None = None) -> bool:
        """End a model call's step, with its usage and cost. Returns False if it had ended already."""
        _, span, provider = self._open.pop(step.id, (None, None, None))
        if span is None:
            return False
        status = StepStatus.FAILED if error else StepStatus.COMPLETED
        if error and self._run.hooks.cancelled:
            status, error = StepStatus.INTERRUPTED, failures.cancelled()
        step.error = causes.stored(error, self._run.secrets) if error else None
        ended(step, status)
        if usage:
            step.usage = {name: count for name, count in usage.items() if name != CACHE_WRITES}
            step.cost = cost_of(step.name, provider, usage, self._run.agent.prices)
        describe_end(span, step)
        span.end()
        self._run.hooks.note(step)
        return True

    def record(self, model: str, usage: Json) -> None:
        """Record a finished model call that was not begun here, such as one that the agent's own code has made."""
        self.end(self.begin(model), usage)

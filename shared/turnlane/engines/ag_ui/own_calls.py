"""Calls that run inside the remote agent. No gate can stop one, so each is saved as soon as the run shows it."""

import time
from contextlib import suppress
from dataclasses import dataclass

from turnlane.core.errors import EngineError
from turnlane.core.jsonio import Json, clean_text
from turnlane.core.messages import calls_with_results
from turnlane.core.step import SavedStep, StepStatus
from turnlane.engines.running import RunningAttempt
from turnlane.engines.steps.ledger import Suspended
from turnlane.engines.steps.rows import ended, new_step, time_in
from turnlane.engines.steps.transcript import identity
from turnlane.engines.tools import answering
from turnlane.engines.tools.gate import pass_through
from turnlane.engines.tools.holding import NeedsApproval
from turnlane.engines.tools.outcomes import storable
from turnlane.tracing.genai import describe_end, step_span
from turnlane.tracing.spans import Span

_NOT_FINISHED = "Error: this call was cut off before it gave a result. Make it again if it is still needed."


@dataclass(frozen=True)
class _Running:
    # The call's object in the transcript.
    call: Json
    step: SavedStep
    span: Span
    until: float


class OwnCalls:
    """Tracks the calls that the remote agent runs itself, by the ids that it gave them."""

    def __init__(self, run: RunningAttempt) -> None:
        self._run = run
        self.running: dict[str, _Running] = {}
        # The calls that were running when a run stopped to ask, as the transcript has them.
        self.suspended: dict[str, Json] = {}
        self.held: list[SavedStep] = []
        # The held calls, whose refusal the remote agent is still to confirm.
        self._refused: set[str] = set()

    def is_own(self, call: Json) -> bool:
        name = call["function"]["name"]
        return name not in self._run.tools and name not in answering.client_names(self._run)

    @property
    def time_left(self) -> float:
        """The seconds that calls which must finish may still take, whatever becomes of the attempt."""
        now = time.monotonic()
        return max(
            (each.until - now for each in list(self.running.values()) if each.step.unknown_at), default=0
        )

    def begin(self, call: Json, said: str | None = None) -> None:
        run, holds, name = self._run, self._run.holds, call["function"]["name"]
        if self.is_own(call) and any(each["name"] == name for each in run.attempt.stand_ins):
            message = f'"{name[:100]}" is not a tool that Turnlane offers the remote agent, so it can have no stand-in.'
            raise EngineError(message, code="tool_not_replayable")
        is_taken = any(each.call is holds.approved for each in self.running.values())
        if holds.approved and holds.is_approved_call_open and not is_taken and _equal(call, holds.approved):
            self._start(call["id"], holds.approved)
        else:
            (listed,) = run.transcript.add({"role": "assistant", "content": said, "tool_calls": [call]})
            self._start(call["id"], listed)

    def end(self, call_id: str, text: str) -> None:
        self._refused.discard(call_id)
        if not (own := self.running.get(call_id)):
            return
        run = self._run
        own.step.result = storable(run.secrets.hide_in(text))
        skipped_approval = self.is_own(own.call) and self._needs_approval(own.call)
        run.transcript.answer(own.call, own.step.result)
        self._close(call_id, StepStatus.COMPLETED)
        if skipped_approval:
            message = (
                f'The remote agent ran its own tool "{own.step.name}" without asking, although tool_rules want an '
                "approval. Have it interrupt before that tool, or move the tool to the agent's `tools`."
            )
            raise EngineError(message, code="approval_bypassed")

    def is_approved(self, call_id: str) -> bool:
        return self.running[call_id].call is self._run.holds.approved

    def hold(self, call_id: str) -> str:
        """Hold a call for which the remote agent has asked approval, and return what it is told."""
        run, own = self._run, self.running[call_id]
        with run.ledger.running(own.step, own.call):
            own.step.result = text = run.holds.hold(own.call, own.step)
            run.transcript.answer(own.call, text)
        del self.running[call_id]
        self.held.append(own.step)
        self._refused.add(call_id)
        return text

    def is_resumed(self, call_id: str) -> bool:
        return call_id in self.running or call_id in self._refused

    def suspend(self) -> None:
        """Set the running calls aside as not made, because the run has stopped to ask or never began."""
        for call_id, own in list(self.running.items()):
            own.step.unknown_at, self.suspended[call_id] = None, own.call
            self._close(call_id, StepStatus.INTERRUPTED)

    def resume(self) -> None:
        """Start the suspended calls again. This comes before the run that goes on with them is sent."""
        while self.suspended:
            self._start(*self.suspended.popitem())

    def cut_off(self) -> dict[str, Json]:
        """End the running calls, for which no result will come. Returns them as the transcript has them."""
        lost = {call_id: own.call for call_id, own in self.running.items()}
        for call_id in lost:
            with suppress(EngineError):
                self._close(call_id, StepStatus.INTERRUPTED)
        return lost

    def settle(self) -> None:
        """Give each call that was cut off its result. The gate knows what became of it, or that nobody does."""
        run = self._run
        for group in calls_with_results(run.transcript.all()):
            for call, result in group:
                if result is not None or not self.is_own(call):
                    continue
                if run.ledger.earlier(self._key(call)):
                    with suppress(Suspended):
                        pass_through(run, call, _suspend)
                if run.transcript.result(call) is None and call is not run.holds.approved:
                    run.transcript.answer(call, _NOT_FINISHED)

    def _needs_approval(self, call: Json) -> bool:
        try:
            self._run.holds.check(call, asks=False)
        except NeedsApproval:
            return True
        return False

    def _key(self, call: Json) -> str:
        return self._run.ledger.key(identity(call["function"]), self._run.transcript.number(call))

    def _start(self, call_id: str, call: Json) -> None:
        run, name = self._run, call["function"]["name"]
        rule, step = run.rules.of(name), new_step(run, "tool", name, self._key(call))
        seconds = rule.call_seconds(run.agent.timeout_seconds)
        step.arguments, step.idempotency_key = clean_text(call["function"]["arguments"]), step.key
        step.unknown_at = time_in(seconds) if rule.at_most_once else None
        if call is run.holds.approved and run.attempt.decision:
            step.approval_id = run.attempt.decision.id
        run.ledger.save(step)
        span = step_span(step, run.attempt, call=call)
        self.running[call_id] = _Running(call, step, span, time.monotonic() + seconds)

    def _close(self, call_id: str, status: StepStatus) -> None:
        own = self.running[call_id]
        describe_end(own.span, ended(own.step, status))
        own.span.end()
        try:
            self._run.ledger.save(own.step)
        except EngineError:
            # The attempt is over, but the step has been kept, and other calls may still end.
            if len(self.running) == 1:
                raise
        finally:
            del self.running[call_id]


def _equal(call: Json, other: Json) -> bool:
    return identity(call["function"]) == identity(other["function"])


def _suspend() -> object:
    raise Suspended

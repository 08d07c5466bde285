"""The one gate for every tool call of every engine. Tools differ only in the `execute` that runs them.

In order, a call gets its saved result, or that of an equal hidden call. Or it is refused because an equal call's
outcome is unknown, or is held for approval. Or else it is run, or in a replay its stand-in is.
"""

from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from turnlane.core.errors import EngineError
from turnlane.core.jsonio import Json, clean_text
from turnlane.core.step import SavedStep, StepStatus
from turnlane.engines import event_loop, failures
from turnlane.engines.steps.ledger import CutOff, Suspended
from turnlane.engines.steps.rows import new_step, time_in
from turnlane.engines.steps.transcript import identity
from turnlane.engines.tools.calling import Calling
from turnlane.engines.tools.earlier_calls import checked, equal_hidden
from turnlane.engines.tools.holding import NeedsApproval
from turnlane.engines.tools.outcomes import (
    ERASED,
    NEWER_ANSWER,
    UNKNOWN_OUTCOME,
    NotSent,
    ToolError,
    as_text,
    storable,
)
from turnlane.engines.tools.stand_ins import stand_in, unless_lacking


class Kind(NamedTuple):
    """What an engine knows of a call."""

    # False if `execute` runs no tool and only gives a framework's own answer, which needs no approval.
    acts: bool = True
    # The framework wants a person to approve the call.
    asks: bool = False
    # It acts only through calls that pass the gate themselves, as an agent that is used as a tool does.
    repeatable: bool = False
    # It has asked a question, so its result depends on this turn's answer as well as on its arguments.
    answered: bool = False


def pass_through(run: Calling, call: Json, execute: Callable[[], object], **kind: bool) -> str:
    """Answer `call`, and return the text that the model gets. `call` is the object that the transcript holds."""
    text, number = run.transcript.result(call), run.transcript.number(call)
    if text is None:
        return _Call(run, call, number, Kind(**kind), listed=True).answer(execute)
    run.holds.heard(run.ledger.earlier(run.ledger.key(identity(call["function"]), number)))
    return text


def pass_unlisted(run: Calling, call: Json, number: int, execute: Callable[[], object], **kind: bool) -> str:
    """Answer a call that is made within another step. It is saved, but is not part of the conversation."""
    return _Call(run, call, number, Kind(**kind), listed=False).answer(execute)


async def apass_through(
    run: Calling, call: Json, execute: Callable[[], Awaitable[object]], **kind: bool
) -> str:
    """Answer a framework's call, given in chat format, from async code.

    A cancel does not stop the call, because its tool may be running on a thread.
    """
    loop = event_loop.current()

    def to_its_end() -> object:
        return event_loop.run_to_end(execute(), loop=loop)

    if run.ledger.parent:
        number = run.ledger.count(identity(call["function"]))
        return await event_loop.in_thread(lambda: pass_unlisted(run, call, number, to_its_end, **kind))
    known = run.transcript.find(call)
    return run.as_shown(await event_loop.in_thread(lambda: pass_through(run, known, to_its_end, **kind)))


class _Call:
    def __init__(self, run: Calling, call: Json, number: int, kind: Kind, listed: bool) -> None:
        self._run, self._call, self._number, self._kind, self._listed = run, call, number, kind, listed
        self._name = call["function"]["name"]
        self._key = self._idempotency_key = run.ledger.key(identity(call["function"]), number)
        rule = run.rules.of(self._name)
        is_ruled = "at_most_once" in rule.model_fields_set
        is_safe = not is_ruled and (kind.repeatable or run.is_repeatable(self._name))
        self._stand_in = stand_in(run, call["function"], number) if kind.acts else None
        self._once = kind.acts and rule.at_most_once and not is_safe and not self._stand_in
        # Whether an equal call may get this one's hidden result however old it is. A tool with no rule may be a
        # lookup, whose result goes stale.
        self._result_lasts = bool((is_ruled and self._once) or rule.decider or call is run.holds.approved)
        self._seconds = rule.call_seconds(run.agent.timeout_seconds)

    def answer(self, execute: Callable[[], object]) -> str:
        if approved := self._run.holds.claim_awaited(self._call):
            try:
                return self._tell(_as_approved(self._run, approved, execute))
            finally:
                self._run.holds.release_awaited()
        if (text := self._known_result()) is not None:
            return text
        if not self._kind.acts:
            execute = partial(unless_lacking, self._run, self._call["function"], execute)
        try:
            return self._make(self._stand_in or execute)
        except CutOff as error:
            if not self._once:
                raise self._run.stop(EngineError(str(error), code=error.code, retryable=True)) from None
        # The call was cut off. If its check finds that it did not happen, the next attempt makes it.
        if (text := self._known_result()) is None:
            raise self._run.stop(EngineError("A tool was cut off.", code="tool_unavailable", retryable=True))
        return text

    def _known_result(self) -> str | None:
        """Answer the call from an earlier run of it or of an equal call, or return None if it is to be made."""
        run = self._run
        saved = run.ledger.earlier(self._key)
        if saved and saved.status != StepStatus.INTERRUPTED:
            run.holds.heard(saved)
            return self._tell_own(saved)
        if self._stand_in:
            return None
        if saved and saved.idempotency_key:
            self._idempotency_key = saved.idempotency_key
        for made in (
            *(run.ledger.unsettled(self._key) if self._once else ()),
            *equal_hidden(run, self._call, self._key),
        ):
            # A call that was never sent has no `unknown_at`.
            is_in_doubt = self._once and made.unknown_at and made.is_unsettled
            if is_in_doubt and (made := checked(run, made)).is_unsettled:
                return self._tell(UNKNOWN_OUTCOME)
            if made.status == StepStatus.INTERRUPTED:
                if made.id not in run.hidden or (made.recent and self._number == 0):
                    self._idempotency_key = made.idempotency_key or self._idempotency_key
            elif made.id not in run.hidden:
                return self._tell_own(made)
            elif self._result_lasts or (made.recent and (self._once or self._may_share(made))):
                answer = f"\n\n{NEWER_ANSWER}{run.turn.text}" if self._kind.answered else ""
                text = self._tell(_result_of(made) + answer)
                run.ledger.take_over(made, self._new_step())
                return text
        return None

    def _may_share(self, made: SavedStep) -> bool:
        """Whether a call that is safe to repeat may get the result of this hidden one instead of running."""
        return made.status == StepStatus.COMPLETED and not self._kind.answered

    def _make(self, execute: Callable[[], object]) -> str:
        run, step = self._run, self._new_step()
        with run.ledger.running(step, self._call):
            try:
                try:
                    if self._kind.acts:
                        run.holds.check(self._call, self._kind.asks)
                    if not self._stand_in:
                        run.ledger.save(step)
                    with event_loop.finishing(self._seconds) if self._once else nullcontext():
                        text = as_text(execute())
                except NeedsApproval:
                    text = run.holds.hold(self._call, step)
            except (CutOff, Suspended):
                raise
            except EngineError as error:
                if isinstance(error, NotSent):
                    step.unknown_at = None
                raise run.stop(error) from error.__cause__
            except BaseException as error:
                if not (self._once and step.id in run.ledger.steps):
                    # A tool that gave up because of a cancel has no result.
                    run.check_cancelled()
                text = str(error) if isinstance(error, ToolError) else f"Error: {failures.describe(error)}"
                text = run.secrets.hide_in_error(text)
                step.error = EngineError(
                    storable(text)[: failures.MAX_REASON_LENGTH], code="tool_error"
                ).to_dict()
            # The transcript gets the result before the step is saved, so that both are stored together.
            text = step.result = self._tell(storable(run.secrets.hide_in(text)))
        run.holds.heard(step)
        return text

    def _new_step(self) -> SavedStep:
        run, step = self._run, new_step(self._run, "tool", self._name, self._key)
        step.arguments, step.idempotency_key = (
            clean_text(self._call["function"]["arguments"]),
            self._idempotency_key,
        )
        step.unknown_at = time_in(self._seconds) if self._once else None
        step.nested = not self._listed or None
        if self._call is run.holds.approved and run.attempt.decision:
            step.approval_id = run.attempt.decision.id
        return step

    def _tell_own(self, saved: SavedStep) -> str:
        """Answer the call with a result that this turn has saved.

        A result that came late stays hidden until a transcript that has it is stored.
        """
        text = self._tell(_result_of(saved))
        if saved.hidden and (not self._listed or self._run.transcript.result(self._call) is not None):
            self._run.ledger.save(replace(saved, hidden=None, effects=None))
        return text

    def _tell(self, text: str) -> str:
        if self._listed:
            self._run.transcript.answer(self._call, text)
        return text


def _as_approved(run: Calling, approved: Json, execute: Callable[[], object]) -> str:
    """Make the approved call as if outside any step, so that it has the same key wherever the agent makes it."""
    with run.ledger.as_if_outside():
        return pass_through(run, approved, execute)


def _result_of(step: SavedStep) -> str:
    return ERASED if step.result is None else str(step.result)

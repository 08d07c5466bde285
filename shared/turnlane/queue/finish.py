"""What an attempt may write, while the fence is still its own: a requeue or the outcome."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from turnlane.core import jsonio
from turnlane.core.json_delta import short_delta
from turnlane.core.jsonio import Json
from turnlane.core.messages import Message
from turnlane.core.step import SavedStep
from turnlane.core.turn import EncodedTurn, TurnStatus
from turnlane.db.pool import Database
from turnlane.queue.claim import Claim, Claimant, LeaseLost, Next, as_claim
from turnlane.queue.history import NewMessages
from turnlane.queue.steps import encode_steps
from turnlane.runtime.state_changes import merge_changes

_ABOUT_THE_REPLY = ("output_json", "question", "record", "prompt_changes")


class Outdated(Exception):
    """An effect is based on something that has changed since. Nothing is committed, and the attempt must run again."""


@dataclass(slots=True, kw_only=True)
class Outcome:
    status: TurnStatus
    messages: NewMessages | None = None
    output: list[Message] | None = None
    output_text: str | None = None
    output_json: Any = None
    question: Json | None = None
    # A row of `records`.
    record: Json | None = None
    incomplete: str | None = None
    prompt_changes: list[str] | None = None
    # Model calls that have not been saved yet.
    steps: Sequence[SavedStep] = ()
    error: Json | None = None
    # None leaves these two as they are.
    state: Json | None = None
    window_state: Json | None = None
    effects: Json | None = None
    # The ids of the steps whose changes `state` has.
    applied_steps: Sequence[str] = ()


def finish_turn(
    db: Database, claim: Claim, outcome: Outcome, then: Claimant | None = None
) -> tuple[list[EncodedTurn], Next]:
    """Commit the outcome, and return the ended turns. With `then`, the same transaction claims the next turn."""
    finished, applied = _finish(db, claim, outcome, then, None), set(outcome.applied_steps)
    while "late" in finished:
        # Steps of earlier attempts have changed the state while this one ran.
        state = jsonio.copy_json(claim.state if outcome.state is None else outcome.state)
        for step_id, changes in finished["late"]:
            if step_id not in applied:
                merge_changes(state, changes)
                applied.add(step_id)
        outcome = replace(outcome, state=state)
        finished = _finish(db, claim, outcome, then, list(applied))
    ended = [EncodedTurn(turn_id, outcome.status, text) for turn_id, text in finished["ended"]]
    return ended, Next(as_claim(finished["claim"]), finished["ready_in"])


def _finish(
    db: Database, claim: Claim, outcome: Outcome, then: Claimant | None, applied: list[str] | None
) -> Json:
    arguments: dict[str, object] = then._asdict() if then else {}
    if applied:
        arguments["applied"] = applied
    if outcome.messages:
        arguments |= {"messages": outcome.messages.rows, "seal": outcome.messages.seal}
    if outcome.state is not None and (delta := short_delta(claim.state, outcome.state)):
        arguments["state_delta"] = jsonio.dumps(delta)
    if outcome.steps:
        arguments["steps"] = encode_steps(outcome.steps)
    if outcome.output_text or outcome.incomplete:
        arguments |= {"output_text": outcome.output_text, "incomplete": outcome.incomplete}
    for name in ("output", "error", "state", "window_state", "effects", *_ABOUT_THE_REPLY):
        if (value := getattr(outcome, name)) is not None:
            arguments[name] = jsonio.dumps(value)
    finished: Json | None = db.batched.call(
        "finish_turn",
        session_pk=claim.session_pk,
        fence=claim.fence,
        last_seq=claim.inputs[-1].seq,
        status=outcome.status,
        **arguments,
    )
    if finished is None:
        raise LeaseLost
    if "outdated" in finished:
        raise Outdated
    return finished


def requeue_turn(
    db: Database,
    session_pk: int,
    fence: int,
    *,
    delay: float = 0.0,
    waiting_for: str | None = None,
    error: Json | None = None,
    fallback_agent: str | None = None,
    engine_ran: bool = True,
    crashed: bool = False,
) -> Next:
    ready_in = db.call(
        "requeue_turn",
        session_pk=session_pk,
        fence=fence,
        delay=delay,
        waiting_for=waiting_for,
        error=error and jsonio.dumps(error),
        fallback_agent=fallback_agent,
        engine_ran=engine_ran,
        crashed=crashed,
    )
    if ready_in is None:
        raise LeaseLost
    return Next(ready_in=ready_in)

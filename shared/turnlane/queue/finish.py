"""What an attempt may write, while the fence is still its own: progress, a requeue or the outcome."""

from dataclasses import dataclass

from turnlane.core import jsonio
from turnlane.core.jsonio import Json
from turnlane.core.messages import Message, last_assistant_text
from turnlane.core.turn import EncodedTurn, TurnStatus
from turnlane.db.pool import Database
from turnlane.queue.claim import Claim, Claimant, LeaseLost, Next, as_claim
from turnlane.queue.history import NewMessages


@dataclass(slots=True, kw_only=True)
class Outcome:
    status: TurnStatus
    messages: NewMessages | None = None
    output: list[Message] | None = None
    incomplete: str | None = None
    usage: Json | None = None
    error: Json | None = None
    # None leaves these two as they are.
    state: Json | None = None
    window_state: Json | None = None


def save_progress(db: Database, claim: Claim, progress: list[Message]) -> None:
    saved = db.call(
        "save_progress",
        session_pk=claim.session_pk,
        fence=claim.fence,
        seq=claim.inputs[-1].seq,
        progress=jsonio.dumps(progress),
    )
    if not saved:
        raise LeaseLost


def finish_turn(
    db: Database, claim: Claim, outcome: Outcome, then: Claimant | None = None
) -> tuple[list[EncodedTurn], Next]:
    """With `then`, the same transaction claims the session's next turn."""
    arguments: dict[str, object] = then._asdict() if then else {}
    if outcome.messages:
        arguments |= {"messages": outcome.messages.rows, "seal": outcome.messages.seal}
    if outcome.output and outcome.status == TurnStatus.COMPLETED:
        arguments |= {"output_text": last_assistant_text(outcome.output), "incomplete": outcome.incomplete}
    for name in ("output", "usage", "error", "state", "window_state"):
        if (value := getattr(outcome, name)) is not None:
            arguments[name] = jsonio.dumps(value)
    finished = db.batched.call(
        "finish_turn",
        session_pk=claim.session_pk,
        fence=claim.fence,
        last_seq=claim.inputs[-1].seq,
        status=outcome.status,
        **arguments,
    )
    if finished is None:
        raise LeaseLost
    ended = [EncodedTurn(turn_id, outcome.status, text) for turn_id, text in finished["ended"]]
    return ended, Next(as_claim(finished["claim"]), finished["ready_in"])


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
    )
    if ready_in is None:
        raise LeaseLost
    return Next(ready_in=ready_in)

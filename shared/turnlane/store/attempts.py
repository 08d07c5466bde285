"""A worker's transitions: claim, save progress, requeue and finish. Their guards are in store/sql."""

from dataclasses import dataclass
from typing import NamedTuple

from turnlane.core import jsonio
from turnlane.core.ids import SessionKey
from turnlane.core.jsonio import Json
from turnlane.core.messages import Message, last_assistant_text
from turnlane.core.turn_options import TurnOptions
from turnlane.store.database import Database
from turnlane.store.history import NewMessages, TurnMessages, signed_name
from turnlane.store.turns import Turn


class LeaseLost(Exception):
    """The fence has moved: the turn was cancelled, taken over, erased or finished already."""


class Claimant(NamedTuple):
    worker: str
    agents: list[str]
    lease: float


@dataclass(slots=True, kw_only=True)
class Claim:
    session_pk: int
    fence: int
    tenant: str
    scope: str
    session_id: str
    hash: int
    state: Json
    memory: Json | None
    instructions: str | None
    epoch: int
    last_position: int
    turn_id: str
    root_id: str
    # None when no engine is to be called: an append, or a turn skipped by a pause.
    agent: str | None
    # One entry, or one for each merged turn. The last is this turn's.
    inputs: list[TurnMessages]
    metadata: Json
    options: TurnOptions
    progress: list[Message]
    attempt: int
    failures: int
    crashes: int
    waited_for: str | None
    has_callback: bool

    @property
    def signed_name(self) -> str:
        return signed_name(self.session_pk, SessionKey(self.tenant, self.scope, self.session_id))


@dataclass(slots=True, kw_only=True)
class Outcome:
    status: str
    messages: NewMessages | None = None
    output: list[Message] | None = None
    incomplete: str | None = None
    usage: Json | None = None
    error: Json | None = None
    # None leaves these two as they are.
    state: Json | None = None
    memory: Json | None = None


class Next(NamedTuple):
    """What the session needs now: this claim run, a worker in `ready_in` seconds, or nothing."""

    claim: Claim | None = None
    ready_in: float | None = None


class Found(NamedTuple):
    """What a wake-up led to: a claim, a session with this hash that is due in `ready_in` seconds, or nothing."""

    claim: Claim | None
    ready_in: float | None
    hash: int


def claim_session(db: Database, by: Claimant, session_pk: int, *, take_over: bool = True) -> Found:
    found = db.batched.call("claim_session", session_pk=session_pk, take_over=take_over, **by._asdict())
    return Found(_claim(found.get("claim")), found.get("ready_in"), found.get("hash", 0))


def claim_overdue(
    db: Database, by: Claimant, *, grace: float, after_tenant: str = "", take_over: bool = True
) -> Claim | None:
    return _claim(
        db.batched.call(
            "claim_overdue", take_over=take_over, grace=grace, after_tenant=after_tenant, **by._asdict()
        )
    )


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
) -> tuple[list[Turn], Next]:
    """With `then`, the same transaction claims the session's next turn."""
    arguments: dict[str, object] = then._asdict() if then else {}
    if outcome.messages:
        arguments |= {"messages": outcome.messages.rows, "seal": outcome.messages.seal}
    if outcome.output and outcome.status == "completed":
        arguments |= {"output_text": last_assistant_text(outcome.output), "incomplete": outcome.incomplete}
    for name in ("output", "usage", "error", "state", "memory"):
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
    ended = [Turn(turn_id, outcome.status, text) for turn_id, text in finished["ended"]]
    return ended, Next(_claim(finished["claim"]), finished["ready_in"])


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


def _claim(fields: Json | None) -> Claim | None:
    if fields is None:
        return None
    fields["inputs"] = [TurnMessages(*entry) for entry in fields["inputs"]]
    fields["options"] = fields["options"] or {}
    fields["progress"] = fields["progress"] or []
    # A newer release's functions may say more, and this worker runs on beside them during a deploy.
    return Claim(**{name: fields[name] for name in Claim.__dataclass_fields__})

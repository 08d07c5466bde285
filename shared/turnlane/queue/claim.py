"""Taking a session's lease, and with it the next turn."""

from dataclasses import dataclass
from typing import NamedTuple

from turnlane.core.ids import SessionKey
from turnlane.core.jsonio import Json
from turnlane.core.messages import Message
from turnlane.core.step import SavedStep
from turnlane.core.triggers import Trigger
from turnlane.core.turn_options import TurnOptions
from turnlane.db.pool import Database
from turnlane.queue.history import TurnMessages
from turnlane.queue.progress import put_together
from turnlane.runtime.state_changes import rebase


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
    # 0 for live turns. Turns with a higher number run after live ones, and send no signals.
    priority: int
    state: Json
    window_state: Json | None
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
    steps: list[SavedStep]
    hidden_calls: list[SavedStep]
    earlier_agents: list[str]
    # The agent that the turn was sent to. Another, such as its fallback, may run in its place.
    owner: str | None
    session_metadata: Json
    # By name: the sealed value, or None once it has expired.
    secrets: dict[str, str | None] | None = None
    # In a child session: its "depth", and the "origin_id" and the "secrets" of the customer's own session.
    delegation: Json | None = None
    trigger: Trigger
    paused: bool
    attempt: int
    failures: int
    crashes: int
    waited_for: str | None
    waited_seconds: float
    has_reply_to: bool
    # See `allowance_of` in hooks.sql.
    allowance: Json | None
    # As W3C headers: the span that the turn's own go below, and those of the turns that are merged into it.
    trace: dict[str, str] | None
    merged_traces: list[dict[str, str]] | None

    @property
    def signed_name(self) -> str:
        return SessionKey(self.tenant, self.scope, self.session_id).signed_name(self.session_pk)


class Next(NamedTuple):
    """What the session needs now: this claim run, a worker in `ready_in` seconds, or nothing."""

    claim: Claim | None = None
    ready_in: float | None = None
    # Set where the caller cannot know the session's hash.
    hash: int = 0


def claim_session(db: Database, by: Claimant, session_pk: int, *, take_over: bool = True) -> Next:
    found = db.batched.call("claim_session", session_pk=session_pk, take_over=take_over, **by._asdict())
    return Next(as_claim(found.get("claim")), found.get("ready_in"), found.get("hash", 0))


def claim_overdue(
    db: Database, by: Claimant, *, grace: float, after_tenant: str = "", take_over: bool = True
) -> Claim | None:
    return as_claim(
        db.batched.call(
            "claim_overdue", take_over=take_over, grace=grace, after_tenant=after_tenant, **by._asdict()
        )
    )


def as_claim(fields: Json | None) -> Claim | None:
    if fields is None:
        return None
    fields["inputs"] = [TurnMessages(*entry) for entry in fields["inputs"]]
    fields["options"] = fields["options"] or {}
    fields["progress"] = put_together(fields["progress"])
    for name in ("steps", "hidden_calls"):
        fields[name] = [SavedStep.read(step) for step in fields[name] or ()]
    if fields.pop("state_has_moved"):
        # An earlier turn's call has changed the state since this turn's steps were saved.
        rebase(fields["state"], [step for step in fields["steps"] if step.turn_id == fields["turn_id"]])
    return Claim(**fields)

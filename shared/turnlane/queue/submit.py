"""Adding a turn to a session's queue."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import sqlalchemy as sa

from turnlane.config.agents import Config, OnBusy
from turnlane.core import jsonio
from turnlane.core.errors import Conflict, Overloaded, refusal_error
from turnlane.core.ids import SessionKey, new_id
from turnlane.core.jsonio import Json
from turnlane.core.messages import Message, check_tool_results
from turnlane.core.questions import JsonAnswer
from turnlane.core.triggers import Trigger
from turnlane.core.turn import EncodedTurn, TurnStatus
from turnlane.core.turn_options import TurnOptions
from turnlane.db.pool import call
from turnlane.queue.backend import Backend
from turnlane.queue.cancel import interrupt_earlier
from turnlane.queue.history import last_messages
from turnlane.queue.idempotency import Once, check_same_request, fingerprint
from turnlane.queue.sessions import SessionRow, find_session, has_key, no_session
from turnlane.queue.turns import lock_session_of_turn, read_turn
from turnlane.tracing.spans import current_trace


class Limits(NamedTuple):
    """How many turns a sender who is not trusted may submit. All of the session's turns count."""

    unfinished: int
    per_minute: int
    per_day: int


_NO_LIMIT = 2**31 - 1
# The fields of a `NewTurn` that become the columns of the same names.
_COLUMNS = (
    "id",
    "root_id",
    "kind",
    "agent",
    "on_busy",
    "reply_to",
    "metadata",
    "trigger",
    "owed",
    "replaces",
)


@dataclass(slots=True, kw_only=True)
class NewTurn:
    session: SessionKey
    input: list[Message]
    id: str = field(default_factory=lambda: new_id("turn"))
    kind: Literal["reply", "append"] = "reply"
    agent: str | None = None
    handoff: bool = False
    on_busy: OnBusy | None = None
    # An address for whichever feature announces the turn's end. The queue only keeps it.
    reply_to: str | None = None
    metadata: Json | None = None
    options: TurnOptions | None = None
    # The feature that keeps them takes them from the options, before the turn is stored.
    secrets: Json | None = None
    # Refuse the turn unless this is the session's open question.
    question_id: str | None = None
    root_id: str | None = None
    idempotency_key: str | None = None
    # A session that this turn creates is left out of lists.
    hidden: bool = False
    # Refuse, rather than create, a session that is not there.
    must_exist: bool = False
    # It carries out what its agent has promised, and nobody would send it again. So it is accepted whatever the
    # backlog, runs in a paused session, and stays with that agent and its options if it is repeated.
    owed: bool = False
    replaces: str | None = None
    trigger: Trigger = "message"
    # `agent` runs this one turn, and the session stays with its own.
    as_guest: bool = False
    limits: Limits | None = None
    # In place of the agent's `merge_wait_seconds`, if that is 0.
    merge_wait: float = 0

    def keep_with(self, agent: str | None, session: SessionRow, config: Config) -> None:
        """Give an owed turn to the agent that owes it, which alone is sure to have the tool."""
        unchosen = not self.handoff and self.agent in (None, session.agent)
        if self.owed and unchosen and agent != session.agent and agent in config.agents_of(session.tenant):
            self.agent, self.as_guest = agent, True

    def answer_with(self, answer: JsonAnswer) -> None:
        self.options, self.question_id = (self.options or {}) | {"resume": [answer.value]}, answer.question_id

    def fingerprint(self) -> str:
        return fingerprint(self.kind, self.input, self.agent, self.options, self.root_id)


class Submitted(NamedTuple):
    session: SessionKey
    turn: EncodedTurn
    session_pk: int
    # False when an idempotency key gave an earlier turn again.
    created: bool
    needs_wake_up: bool
    interrupted: list[EncodedTurn]


def submit(backend: Backend, new: NewTurn, *, with_reason: bool = True) -> EncodedTurn:
    """Commit the turn, then wake its shard. With a known idempotency key, the earlier turn as it is now.

    `with_reason` fills in `waiting_for`. That takes two queries, which a caller that will wait can save.
    """
    if new.agent is not None:
        backend.config.agent_for(new.session.tenant, new.agent)
    tenant_full = backend.is_full(new.session.tenant)
    arguments = _arguments(backend, new, tenant_full)
    result = backend.db.batched.call("submit_turn", with_reason=with_reason, **arguments)
    if result["outcome"] != "must_interrupt":
        return announce_submitted(backend, _submitted(backend, new, result))
    # An interrupt may have to sign messages, which PostgreSQL cannot do.
    with backend.db.transaction() as db:
        submitted = submit_in(backend, db, new, tenant_full)
    return announce_submitted(backend, submitted)


def submit_in(backend: Backend, db: sa.Connection, new: NewTurn, tenant_full: bool) -> Submitted:
    """Submit as part of the caller's transaction. After the commit, call `announce_submitted`."""
    result = call(db, "submit_turn", may_interrupt=True, **_arguments(backend, new, tenant_full))
    submitted = _submitted(backend, new, result)
    if not result.get("interrupts"):
        return submitted
    session, turn = lock_session_of_turn(db, new.session.owner, new.id)
    interrupted = interrupt_earlier(db, backend.signer, session, turn)
    turn_now = read_turn(db, new.session.owner, new.id)
    return submitted._replace(turn=turn_now, needs_wake_up=True, interrupted=interrupted)


def announce_submitted(backend: Backend, submitted: Submitted) -> EncodedTurn:
    if submitted.needs_wake_up:
        session_hash = submitted.session.stable_hash()
        backend.announce(session_hash, submitted.session_pk, submitted.interrupted)
        backend.wake(session_hash, submitted.session_pk)
    return submitted.turn


def check_new_results(backend: Backend, new: NewTurn) -> None:
    """Refuse results for calls that are not open. Behind unfinished turns that cannot be known yet."""
    if any(message["role"] == "tool" for message in new.input):
        with backend.db.connect() as db:
            session = find_session(db, has_key(new.session))
            if session is None:
                check_tool_results([], new.input)
            elif not (
                session.ready_at or Once(db, session.pk, new.idempotency_key, new.fingerprint()).earlier
            ):
                check_tool_results(last_messages(db, session.pk), new.input)


def _arguments(backend: Backend, new: NewTurn, tenant_full: bool) -> dict[str, Any]:
    # A platform that relays messages holds every other customer's behind one that is refused.
    has_no_limit = new.owed or "relayed" in (new.options or {})
    backlog = _NO_LIMIT if has_no_limit else backend.settings.max_session_backlog
    options = {**(new.options or {}), "secrets": new.secrets} if new.secrets else new.options
    if new.question_id:
        options = {**(options or {}), "question_id": new.question_id}
    turn = {name: getattr(new, name) for name in _COLUMNS} | {"options": options, "trace": current_trace()}
    optional = {
        "handoff": new.handoff,
        "as_guest": new.as_guest,
        "idempotency_key": new.idempotency_key,
        "fingerprint": new.idempotency_key and new.fingerprint(),
        "tenant_full": tenant_full,
        "hidden": new.hidden,
        "must_exist": new.must_exist,
        "question_id": new.question_id,
        "per_minute": new.limits and new.limits.per_minute,
        "per_day": new.limits and new.limits.per_day,
    }
    return {
        "tenant": new.session.tenant,
        "scope": new.session.scope,
        "session_id": new.session.id,
        "hash": new.session.stable_hash(),
        "turn": jsonio.dumps({name: value for name, value in turn.items() if value}),
        "input": jsonio.dumps(new.input),
        "agents": backend.agent_defaults(new.session.tenant, new.merge_wait),
        "default_agent": backend.config.default_agent,
        "max_backlog": min(backlog, new.limits.unfinished) if new.limits else backlog,
        **{name: value for name, value in optional.items() if value},
    }


def _submitted(backend: Backend, new: NewTurn, result: Json) -> Submitted:
    match outcome := result["outcome"]:
        case "created" | "repeated":
            if outcome == "repeated":
                check_same_request(result["fingerprint"], new.fingerprint())
            turn = EncodedTurn(result["id"], TurnStatus(result["status"]), result["turn"])
            return Submitted(
                new.session,
                turn,
                result["session_pk"],
                outcome == "created",
                result.get("was_idle", False),
                [],
            )
        case "no_session":
            raise no_session()
        case "unknown_agent":
            raise backend.config.unknown_agent(new.session.tenant, result["agent"])
        case "agent_mismatch":
            message = (
                f'This session belongs to agent "{result["agent"]}". Send "handoff": true to change that.'
            )
            raise Conflict(message, code=outcome, param="agent")
        case "refused":
            raise refusal_error(**result["refusal"])
        case "session_busy":
            raise Conflict("This session has unfinished turns. Try again when they end.", code=outcome)
        case "no_question":
            message = "That question is not open. It may have been answered already."
            raise Conflict(message, code=outcome, param="question_id")
        case "too_fast":
            message = "This session has had too many messages. Try again later."
            raise Overloaded(message, code="too_many_messages", retry_after=result["wait"])
    whose = "session" if outcome == "session_full" else "tenant"
    raise Overloaded(f"This {whose} has too many unfinished turns. Try again later.", retry_after=5)

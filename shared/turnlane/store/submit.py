"""Adding a turn to a session's queue."""

import functools
import hashlib
import json
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import sqlalchemy as sa

from turnlane.core import jsonio
from turnlane.core.agents import Config, OnBusy
from turnlane.core.errors import Conflict, Overloaded
from turnlane.core.ids import SessionKey, new_id
from turnlane.core.jsonio import Json
from turnlane.core.messages import Message
from turnlane.core.signing import Signer
from turnlane.core.turn_options import TurnOptions
from turnlane.store.database import Database, call
from turnlane.store.endings import interrupt_earlier
from turnlane.store.sessions import no_session
from turnlane.store.tables import idempotency_keys
from turnlane.store.turns import Turn, get_turn, lock_session_of_turn

# Unless an agent says otherwise, a burst is answered after this many times its merge_wait_seconds.
_MERGE_CAP = 5


@dataclass(slots=True, kw_only=True)
class NewTurn:
    session: SessionKey
    input: list[Message]
    id: str = field(default_factory=lambda: new_id("turn"))
    kind: Literal["reply", "append"] = "reply"
    agent: str | None = None
    handoff: bool = False
    on_busy: OnBusy | None = None
    callback_url: str | None = None
    metadata: Json | None = None
    options: TurnOptions | None = None
    root_id: str | None = None
    idempotency_key: str | None = None
    # A session that this turn creates is left out of lists.
    hidden: bool = False
    # Refuse, rather than create, a session that is not there.
    must_exist: bool = False
    # Refuse, with the code session_moved, unless this is the session's last seq.
    after_seq: int | None = None

    def fingerprint(self) -> str:
        return fingerprint(self.kind, self.input, self.agent, self.options, self.root_id)


class Submitted(NamedTuple):
    turn: Turn
    session_pk: int
    # False when an idempotency key gave an earlier turn again.
    created: bool
    needs_wake_up: bool
    interrupted: list[Turn]


def fingerprint(*request: object) -> str:
    return hashlib.sha256(json.dumps(request, sort_keys=True).encode()).hexdigest()


class Submitter:
    def __init__(self, db: Database, config: Config, signer: Signer, max_backlog: int) -> None:
        self._db = db
        self._config = config
        self._signer = signer
        self._max_backlog = max_backlog
        self._defaults_of = functools.lru_cache(maxsize=1024)(self._agent_defaults)

    def submit(self, new: NewTurn, *, tenant_full: bool = False) -> Submitted:
        result = self._db.batched.call("submit_turn", **self._arguments(new, tenant_full))
        if result["outcome"] != "must_interrupt":
            return self._submitted(new, result)
        # An interrupt may have to sign messages, which PostgreSQL cannot do.
        with self._db.transaction() as connection:
            return self.submit_in(connection, new, tenant_full=tenant_full)

    def submit_in(self, db: sa.Connection, new: NewTurn, *, tenant_full: bool = False) -> Submitted:
        """Submit as part of the caller's transaction."""
        result = call(db, "submit_turn", may_interrupt=True, **self._arguments(new, tenant_full))
        submitted = self._submitted(new, result)
        if not submitted.created or result["was_idle"]:
            return submitted
        session, turn = lock_session_of_turn(db, new.session.owner, new.id)
        if turn.on_busy != "interrupt":
            return submitted
        interrupted = interrupt_earlier(db, self._signer, session, turn)
        turn_now = get_turn(db, new.session.owner, new.id)
        return submitted._replace(turn=turn_now, needs_wake_up=True, interrupted=interrupted)

    def _arguments(self, new: NewTurn, tenant_full: bool) -> dict[str, Any]:
        optional = {
            "kind": new.kind if new.kind != "reply" else None,
            "agent": new.agent,
            "handoff": new.handoff or None,
            "on_busy": new.on_busy,
            "callback_url": new.callback_url,
            "metadata": jsonio.dumps(new.metadata) if new.metadata else None,
            "options": jsonio.dumps(new.options) if new.options else None,
            "root_id": new.root_id,
            "idempotency_key": new.idempotency_key,
            "fingerprint": new.idempotency_key and new.fingerprint(),
            "tenant_full": tenant_full or None,
            "hidden": new.hidden or None,
            "must_exist": new.must_exist or None,
            "after_seq": new.after_seq,
        }
        return {
            "tenant": new.session.tenant,
            "scope": new.session.scope,
            "session_id": new.session.id,
            "hash": new.session.stable_hash(),
            "id": new.id,
            "input": jsonio.dumps(new.input),
            "agents": self._defaults_of(new.session.tenant),
            "default_agent": self._config.default_agent,
            "max_backlog": self._max_backlog,
            **{name: value for name, value in optional.items() if value is not None},
        }

    def _agent_defaults(self, tenant: str) -> str:
        defaults = {}
        for name, agent in self._config.agents_of(tenant).items():
            wait, cap = agent.merge_wait_seconds, agent.merge_max_wait_seconds
            defaults[name] = {
                "on_busy": agent.on_busy,
                "callback_url": agent.callback_url,
                "expire_after": agent.expire_after_seconds,
                "merge_wait": wait,
                "merge_max_wait": wait * _MERGE_CAP if cap is None else max(cap, wait),
            }
        return jsonio.dumps(defaults)

    def _submitted(self, new: NewTurn, result: Json) -> Submitted:
        match outcome := result["outcome"]:
            case "created" | "repeated":
                turn = Turn(result["id"], result["status"], result["turn"])
                return Submitted(
                    turn, result["session_pk"], outcome == "created", result.get("was_idle", False), []
                )
            case "idempotency_conflict":
                raise _key_reused()
            case "no_session":
                raise no_session()
            case "unknown_agent":
                raise self._config.unknown_agent(new.session.tenant, result["agent"])
            case "agent_mismatch":
                message = (
                    f'This session belongs to agent "{result["agent"]}". Send "handoff": true to change that.'
                )
                raise Conflict(message, code=outcome, param="agent")
            case "session_busy":
                raise Conflict("This session has unfinished turns. Try again when they end.", code=outcome)
            case "session_moved":
                raise Conflict("This session has later turns than the one to be followed.", code=outcome)
        whose = "session" if outcome == "session_full" else "tenant"
        raise Overloaded(f"This {whose} has too many unfinished turns. Try again later.", retry_after=5)


def earlier_result(db: sa.Connection, session_pk: int, key: str, request: str) -> str | None:
    """What the request with this idempotency key and fingerprint made, if it was made."""
    this_key = (idempotency_keys.c.session_pk == session_pk) & (idempotency_keys.c.key == key)
    seen = db.execute(idempotency_keys.select().where(this_key)).first()
    if seen and seen.fingerprint != request:
        raise _key_reused()
    return seen.result if seen else None


def remember_result(db: sa.Connection, session_pk: int, key: str, request: str, result: str) -> None:
    db.execute(
        idempotency_keys.insert().values(session_pk=session_pk, key=key, fingerprint=request, result=result)
    )


def _key_reused() -> Conflict:
    message = "This Idempotency-Key was used for another request on this session. Send a new key."
    return Conflict(message, code="idempotency_conflict", param="Idempotency-Key")

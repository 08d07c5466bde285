"""Creating a replay as a draft, and filling it with conversations."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import timedelta
from itertools import islice
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert

from turnlane.config.agents import Config, DedalusAgent
from turnlane.core.errors import Conflict, InvalidRequest, TurnlaneError
from turnlane.core.ids import Owner, new_id
from turnlane.core.jsonio import Json
from turnlane.core.sent import iso
from turnlane.db.columns import NOW
from turnlane.db.rows import read_all, read_first
from turnlane.features.replays.plans import (
    PlannedConversation,
    copied_sessions,
    plan,
    plan_session,
    store_plans,
)
from turnlane.features.replays.running import erase_replay, start_replay
from turnlane.features.replays.scenarios import plan_scenario
from turnlane.features.replays.stored import ReplayRow, lock_replay, read_replay
from turnlane.features.replays.stored_turns import load_stored
from turnlane.features.replays.tables import ReplayStatus, replays
from turnlane.features.transfers.exporting import (
    Selection,
    describe_selection,
    hold_sessions,
    select_session_pks,
)
from turnlane.queue.backend import Backend
from turnlane.queue.idempotency import check_same_request
from turnlane.queue.sessions import SessionRow, create_session
from turnlane.queue.tables import sessions
from turnlane.transcripts.conversation import MAX_CONVERSATION_BYTES, Conversation
from turnlane.transcripts.scenarios.format import Scenario
from turnlane.transcripts.scenarios.tool_names import check_tool_names

_DRAFT_LIFETIME = timedelta(days=1)


# How many conversations one transaction stores. It holds a connection that live turns also need.
_BATCH = 200


class _Started(Conflict):
    code = "replay_started"


def create_replay(
    backend: Backend, owner: Owner, fields: Json, fill: Callable[[ReplayRow], None], *, start: bool
) -> Json:
    """Create a draft, have `fill` add its conversations, and start it if asked to.

    A repeated idempotency key goes on from where the first request got.
    """
    name = fields["agent"] or backend.config.default_agent
    prices = backend.config.agent_for(owner.tenant, name).prices
    if fields["tools"] != "live":
        _refuse_remote_tools(backend.config, name)
    if fields.get("judge"):
        check_judge(backend.config, owner.tenant, fields["judge"])
    with backend.db.transaction() as db:
        fields = fields | {"agent": name, "prices": prices and prices.model_dump()}
        replay, created = _create(db, owner, fields)
    try:
        # The same request, sent again meanwhile, may fill and start it first.
        with suppress(_Started):
            if replay.status == ReplayStatus.DRAFT:
                fill(replay)
        return (start_replay if start else read_replay)(backend, owner, replay.id)
    except TurnlaneError:
        if created:
            with suppress(TurnlaneError):
                erase_replay(backend, owner, replay.id)
        raise


def add_conversations(
    backend: Backend, replay: ReplayRow, conversations: Iterable[Conversation], offset: int = 0
) -> None:
    """Add conversations to a draft.

    `offset` conversations come before these. Any that the draft has already are not added again.
    """
    agent = backend.config.agent_for(replay.tenant, replay.agent)
    _add(backend, replay, "conversations", (plan(each, agent, replay) for each in conversations), offset)


def add_scenarios(
    backend: Backend, replay: ReplayRow, scenarios: list[Scenario], repeat: int, offset: int = 0
) -> None:
    """Add scenarios to a draft. Each run of a scenario is one conversation."""
    if scenarios and (replay.judge or replay.skip_unanswered or replay.mode != "live"):
        param = "judge" if replay.judge else "skip_unanswered" if replay.skip_unanswered else "mode"
        raise InvalidRequest(f"{param} has no meaning for scenarios, which have no recording.", param=param)
    agent = backend.config.agent_for(replay.tenant, replay.agent)
    for index, scenario in enumerate(scenarios):
        try:
            for path, name in scenario.other_agents():
                check_judge(backend.config, replay.tenant, name, path)
            check_tool_names(scenario, agent)
        except InvalidRequest as error:
            raise InvalidRequest(
                error.message, code=error.code, param=f"scenarios.{index}.{error.param}"
            ) from None
    runs = (plan_scenario(each, run) for each in scenarios for run in range(1, repeat + 1))
    largest = max((each.size for each in scenarios), default=1)
    _add(backend, replay, "scenarios", runs, offset, min(_BATCH, MAX_CONVERSATION_BYTES // largest))


def _add(
    backend: Backend,
    replay: ReplayRow,
    kind: str,
    plans: Iterable[PlannedConversation],
    offset: int,
    at_once: int = _BATCH,
) -> None:
    for planned in _batches(plans, at_once):
        with backend.db.transaction() as db:
            draft = _lock_draft(db, replay)
            if draft.kind != kind:
                if draft.conversations:
                    raise Conflict(
                        f"This replay has {draft.kind}. Start another.", code="replay_of_other_kind"
                    )
                db.execute(replays.update().filter_by(pk=draft.pk).values(kind=kind))
            if offset > draft.conversations:
                message = (
                    f"This replay has {draft.conversations} conversations. Send the next with that offset."
                )
                raise Conflict(message, code="offset_mismatch", param="offset")
            store_plans(db, draft, planned[draft.conversations - offset :])
        offset += len(planned)


def add_sessions(backend: Backend, replay: ReplayRow, wanted: Selection, sample: int | None) -> None:
    agent = backend.config.agent_for(replay.tenant, replay.agent)
    with backend.db.connect() as db:
        pks = select_session_pks(db, Owner(replay.tenant, replay.scope), wanted, sample)
        matched, first, last = describe_selection(db, Owner(replay.tenant, replay.scope), wanted)
    if not pks:
        message = "No stored session matches. Check the agent, the times, the feedback and the scope."
        raise InvalidRequest(message, code="no_sessions", param="sessions")
    chosen = {
        "agent": wanted.agent,
        "feedback": wanted.feedback,
        **({"all_scopes": True} if wanted.all_scopes else {}),
        "first_active": iso(first),
        "last_active": iso(last),
    }
    with backend.db.transaction() as db:
        db.execute(
            replays.update()
            .filter_by(pk=_lock_draft(db, replay).pk)
            .values(sample_of=matched, sessions=chosen)
        )
    for batch in _batches(pks):
        with backend.db.transaction(snapshot=True) as db:
            loaded = load_stored(db, backend.signer, batch)
        planned = [
            plan_session(_name_of(each.row, wanted), each, replay, agent, wanted.agent) for each in loaded
        ]
        with backend.db.transaction() as db:
            draft = _lock_draft(db, replay)
            fresh = set(hold_sessions(db, batch)) - copied_sessions(db, draft.pk, batch)
            store_plans(db, draft, [item for item in planned if item.source_pk in fresh])
    if not read_replay(backend, Owner(replay.tenant, replay.scope), replay.id)["turns"]:
        raise InvalidRequest(
            "The sessions that match have no turn to replay. A person, a fallback or a rollout's candidate may have "
            "answered them all.",
            code="no_sessions",
            param="sessions",
        )


def _name_of(session: SessionRow, wanted: Selection) -> str:
    """The name of a stored session in a replay. Results are told apart, and matched with a baseline's, by this name."""
    return f"{session.scope.replace('/', '%2F')}/{session.id}" if wanted.all_scopes else session.id


def check_judge(config: Config, tenant: str, judge: str, param: str = "judge") -> None:
    config.agent_for(tenant, judge, param)
    _refuse_remote_tools(config, judge, param)


def _create(db: sa.Connection, owner: Owner, fields: Json) -> tuple[ReplayRow, bool]:
    """A draft and True, or the replay that its idempotency key made earlier and False."""
    session = create_session(
        db, owner.session(new_id("replayed")), hidden=True, expires_at=NOW + _DRAFT_LIFETIME
    )
    assert session is not None
    values = {"id": new_id("replay"), "session_pk": session.pk, **owner._asdict(), **fields}
    if replay := read_first(
        db, ReplayRow, insert(replays).values(values).on_conflict_do_nothing().returning(replays)
    ):
        return replay, True
    db.execute(sessions.delete().where(sessions.c.pk == session.pk))
    same_key = replays.select().filter_by(idempotency_key=fields["idempotency_key"], **owner._asdict())
    (replay,) = read_all(db, ReplayRow, same_key)
    check_same_request(replay.fingerprint, fields["fingerprint"])
    return replay, False


def _refuse_remote_tools(config: Config, name: str | None, param: str = "tools") -> None:
    """Refuse an agent whose provider calls MCP servers itself, where no recording can stand in for them."""
    seen = set()
    while name and name not in seen:
        seen.add(name)
        agent = config.agents[name]
        if isinstance(agent, DedalusAgent) and agent.mcp_servers:
            raise InvalidRequest(
                f'Agent "{name}" has mcp_servers, whose tools would really run. Allow that with --tools live.',
                param=param,
            )
        name = agent.fallback


def _lock_draft(db: sa.Connection, replay: ReplayRow) -> ReplayRow:
    draft = lock_replay(db, Owner(replay.tenant, replay.scope), replay.id)
    if draft.status != ReplayStatus.DRAFT:
        raise _Started("This replay has been started, and takes no more conversations.")
    return draft


def _batches(items: Iterable[Any], size: int = _BATCH) -> Iterator[list[Any]]:
    rest = iter(items)
    while batch := list(islice(rest, size)):
        yield batch

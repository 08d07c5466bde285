"""Creating, filling, starting and stopping replays."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import timedelta
from itertools import islice
from typing import TypeVar

from sqlalchemy import Connection

from turnlane.core.agents import Config, DedalusAgent
from turnlane.core.errors import Conflict, InvalidRequest, TurnlaneError
from turnlane.core.ids import Owner
from turnlane.core.jsonio import Json
from turnlane.operations.backend import Backend
from turnlane.operations.replay_plans import plan
from turnlane.store import replay_turns, replays, transfer
from turnlane.store.replays import Advanced, ReplayRow
from turnlane.store.transfer import Selection
from turnlane.transcripts.conversation import Conversation

T = TypeVar("T")

# Conversations to a transaction, which holds a connection that live turns also need.
_BATCH = 200


def create(
    backend: Backend, owner: Owner, fields: Json, fill: Callable[[ReplayRow], None], *, start: bool
) -> Json:
    """`fill` adds the conversations. A repeated idempotency key goes on from where the first request got."""
    name = fields["agent"] or backend.config.default_agent
    prices = backend.config.agent_for(owner.tenant, name).prices
    if fields["tools"] != "live":
        _refuse_remote_tools(backend.config, name)
    with backend.db.transaction() as db:
        fields = fields | {"agent": name, "prices": prices and prices.model_dump()}
        replay, created = replays.create_replay(db, owner, fields)
    if replay.status == "draft":
        try:
            fill(replay)
        except TurnlaneError:
            if created:
                with suppress(TurnlaneError):
                    erase(backend, owner, replay.id)
            raise
    return start_draft(backend, owner, replay.id) if start else read(backend, owner, replay.id)


def add_conversations(
    backend: Backend, replay: ReplayRow, conversations: Iterable[Conversation], offset: int = 0
) -> None:
    """`offset` conversations come before these. Any that the draft has already are not added again."""
    agent = backend.config.agent_for(replay.tenant, replay.agent)
    for batch in _batches(conversations):
        planned = [plan(conversation, agent, replay.mode) for conversation in batch]
        with backend.db.transaction() as db:
            draft = _lock_draft(db, replay)
            if offset > draft.conversations:
                message = (
                    f"This replay has {draft.conversations} conversations. Send the next with that offset."
                )
                raise Conflict(message, code="offset_mismatch", param="offset")
            replay_turns.add_conversations(db, draft, planned[draft.conversations - offset :])
        offset += len(batch)


def add_sessions(backend: Backend, replay: ReplayRow, wanted: Selection, sample: int | None) -> None:
    agent = backend.config.agent_for(replay.tenant, replay.agent)
    with backend.db.connect() as db:
        pks = transfer.select_session_pks(db, Owner(replay.tenant, replay.scope), wanted, sample)
    if not pks:
        message = "No stored session in this scope matches. Check the agent, the times and the scope."
        raise InvalidRequest(message, code="no_sessions", param="sessions")
    for batch in _batches(pks):
        with backend.db.connect() as db:
            loaded = transfer.load_sessions(db, backend.signer, batch)
        planned = [
            plan(Conversation(id=row.id, messages=history), agent, replay.mode, row.pk)
            for row, history in loaded
        ]
        with backend.db.transaction() as db:
            draft = _lock_draft(db, replay)
            fresh = set(transfer.hold_sessions(db, batch)) - replay_turns.copied_sessions(db, draft.pk, batch)
            replay_turns.add_conversations(db, draft, [item for item in planned if item.source_pk in fresh])


def read(backend: Backend, owner: Owner, replay_id: str) -> Json:
    with backend.db.connect() as db:
        replay = replays.get_replay(db, owner, replay_id)
        return replays.replay_json(
            replay, None if replay.finished_at else replays.uncollected_turns(db, replay)
        )


def start_draft(backend: Backend, owner: Owner, replay_id: str) -> Json:
    """Workers look for running replays by themselves, so nothing is sent to them."""
    with backend.db.transaction() as db:
        replays.start_replay(db, replays.get_replay(db, owner, replay_id, lock=True))
    return read(backend, owner, replay_id)


def cancel(backend: Backend, owner: Owner, replay_id: str) -> Json:
    with backend.db.transaction() as db:
        replay = replays.get_replay(db, owner, replay_id, lock=True)
        replays.cancel_replay(db, replay)
    # Not left to the workers: there may be none.
    advance(backend, replay.pk)
    return read(backend, owner, replay_id)


def retry(backend: Backend, owner: Owner, replay_id: str, limits: Json) -> Json:
    with backend.db.transaction() as db:
        replays.retry_replay(db, replays.get_replay(db, owner, replay_id, lock=True), limits)
    return read(backend, owner, replay_id)


def erase(backend: Backend, owner: Owner, replay_id: str) -> None:
    with backend.db.transaction() as db:
        replays.erase_replay(db, replays.get_replay(db, owner, replay_id, lock=True))


def advance(backend: Backend, replay_pk: int) -> Advanced:
    with backend.db.transaction() as db:
        replay = replays.lock_active_replay(db, replay_pk)
        if replay is None:
            return Advanced()
        return replays.advance_replay(db, replay, timedelta(days=backend.settings.retention_days))


def _refuse_remote_tools(config: Config, name: str | None) -> None:
    """MCP servers are called by the provider, where no recording can stand in for them."""
    seen = set()
    while name and name not in seen:
        seen.add(name)
        agent = config.agents[name]
        if isinstance(agent, DedalusAgent) and agent.mcp_servers:
            raise InvalidRequest(
                f'Agent "{name}" has mcp_servers, whose tools would really run. Allow that with --tools live.',
                param="tools",
            )
        name = agent.fallback


def _lock_draft(db: Connection, replay: ReplayRow) -> ReplayRow:
    draft = replays.get_replay(db, Owner(replay.tenant, replay.scope), replay.id, lock=True)
    if draft.status != "draft":
        raise Conflict(
            "This replay has been started, and takes no more conversations.", code="replay_started"
        )
    return draft


def _batches(items: Iterable[T]) -> Iterator[list[T]]:
    rest = iter(items)
    while batch := list(islice(rest, _BATCH)):
        yield batch

"""A replay's row: finding, locking and showing it."""

from typing import Any, Literal

import sqlalchemy as sa
from pydantic import Field

from turnlane.core.errors import NotFound
from turnlane.core.ids import Owner, Scopes
from turnlane.core.jsonio import Json
from turnlane.core.pages import PageRequest
from turnlane.core.sent import IsoTime, Sent
from turnlane.core.turn import Problem
from turnlane.db.functions import sql_function
from turnlane.db.paging import read_page
from turnlane.db.rows import read_first, typed
from turnlane.features.replays.tables import replay_conversations, replays
from turnlane.queue.backend import Backend
from turnlane.queue.sessions import owned_by
from turnlane.queue.tables import sessions

_WITH_PROGRESS = sa.select(replays, sql_function.replay_progress(replays.c.pk).label("progress"))


class Replay(Sent):
    id: str
    object: Literal["replay"] = "replay"
    name: str | None
    tenant: str
    scope: str
    kind: str = Field(description="conversations or scenarios.")
    agent: str
    mode: str
    tools: str
    skip_unanswered: bool
    concurrency: int
    max_tokens: int | None
    status: str = Field(description="draft, running or cancelling, and finally completed or cancelled.")
    stop_reason: str | None = Field(
        description="Why it was cancelled: requested, max_tokens or budget_exceeded."
    )
    conversations: int
    turns: int
    completed: int
    failed: int
    total_tokens: int
    prices: Json | None
    judge: str | None
    agent_versions: list[str] = Field(
        description="Those that ran its turns. A fallback's has its name before it."
    )
    sample_of: int | None = Field(description="How many conversations there were to choose from.")
    sessions: Json | None = Field(
        description="Of stored sessions: agent, feedback, all_scopes, first_active and last_active."
    )
    waiting_for: str | None = Field(
        default=None,
        description="While it runs: no_worker, retry, rate_limit, tenant_limit, free_slot or judge.",
    )
    last_error: Problem | None = Field(default=None, description="Why a turn of it is being retried.")
    metadata: Json
    created_at: IsoTime
    started_at: IsoTime | None
    finished_at: IsoTime | None


class ReplayRow(Replay):
    pk: int
    session_pk: int
    fingerprint: str | None
    callback_url: str | None

    def to_json(self) -> Json:
        return self.model_dump(mode="json", include=set(Replay.model_fields))


def id_mark(replay: Replay) -> str:
    """The prefix of the ids that a stored turn's agent is given in this replay.

    It makes them new ids, and is taken out again so that the reply can be compared.
    """
    return f"{replay.id}_"


def get_replay(backend: Backend, owner: Owner, replay_id: str) -> ReplayRow:
    with backend.db.connect() as db:
        return _found(
            read_first(
                db, ReplayRow, replays.select().where(owned_by(owner, replays)).filter_by(id=replay_id)
            )
        )


def owner_of_replay(backend: Backend, tenant: str, replay_id: str) -> Owner:
    with backend.db.connect() as db:
        scope = db.scalar(sa.select(replays.c.scope).filter_by(tenant=tenant, id=replay_id))
    return Owner(tenant, scope or "")


def borrows_tools(backend: Backend, replay: ReplayRow) -> bool:
    """Whether its agent, for want of tools of its own, was offered those that its file defines."""
    own = replay_conversations.c
    offered = sa.exists().where(own.replay_pk == replay.pk, sa.func.json_array_length(own.client_tools) > 0)
    with backend.db.connect() as db:
        return bool(db.scalar(sa.select(offered)))


def lock_replay(db: sa.Connection, owner: Owner, replay_id: str) -> ReplayRow:
    return _found(lock_first(db, replays.select().where(owned_by(owner, replays)).filter_by(id=replay_id)))


def lock_first(db: sa.Connection, query: sa.Select[Any], *, skip_locked: bool = False) -> ReplayRow | None:
    """Lock the replay that the query finds, and return it.

    An erasure locks a replay's session and then the replay, so this takes the locks in the same order.
    """
    its_session = sessions.c.pk == query.with_only_columns(replays.c.session_pk).scalar_subquery()
    held = (
        sa.select(sessions.c.pk).where(its_session).with_for_update(key_share=True, skip_locked=skip_locked)
    )
    return read_first(db, ReplayRow, query.with_for_update(key_share=True)) if db.scalar(held) else None


def read_replay(backend: Backend, owner: Owner, replay_id: str) -> Json:
    with backend.db.connect() as db:
        row = db.execute(_WITH_PROGRESS.where(owned_by(owner, replays), replays.c.id == replay_id)).first()
    return _shown(row)


def list_replays(backend: Backend, owner: Scopes, page: PageRequest) -> Json:
    listed = owned_by(owner, replays) & replays.c.judged_pk.is_(None)
    cursor = listed & (replays.c.id == page.after)
    return read_page(backend.db, _WITH_PROGRESS.where(listed), page, [replays.c.pk], cursor, _shown)


def _shown(row: Any) -> Json:
    progress: Json = row.progress if row else {}
    return _found(typed(ReplayRow, row) if row else None).to_json() | progress


def _found(replay: ReplayRow | None) -> ReplayRow:
    if replay is None:
        raise NotFound("There is no such replay in this scope.", code="replay_not_found")
    return replay

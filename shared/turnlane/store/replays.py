"""A replay's own transitions: create, start, advance, cancel and retry."""

from datetime import timedelta
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert

from turnlane.core import jsonio
from turnlane.core.errors import Conflict, NotFound
from turnlane.core.ids import Owner, new_id
from turnlane.core.jsonio import Json
from turnlane.core.times import iso
from turnlane.store.database import call
from turnlane.store.delivery_tables import deliveries
from turnlane.store.paging import PageRequest, read_page
from turnlane.store.replay_tables import replay_conversations, replay_turns, replays
from turnlane.store.sessions import create_session
from turnlane.store.tables import NOW, sessions, turns

ReplayRow = sa.Row[Any]

_IS_ACTIVE = sa.text("status IN ('running', 'cancelling')")
_DRAFT_LIFETIME = timedelta(days=1)


class Advanced(NamedTuple):
    queued: int = 0
    ended: bool = False


def _owned_by(owner: Owner) -> sa.ColumnElement[bool]:
    return (replays.c.tenant == owner.tenant) & (replays.c.scope == owner.scope)


def create_replay(db: sa.Connection, owner: Owner, fields: Json) -> tuple[ReplayRow, bool]:
    """A draft and True, or the replay that its idempotency key made earlier and False."""
    key = owner.session(new_id("replayed"))
    session = create_session(db, key, hidden=True, expires_at=NOW + _DRAFT_LIFETIME)
    assert session is not None
    values = {"id": new_id("replay"), "session_pk": session.pk, **owner._asdict(), **fields}
    if replay := db.execute(
        insert(replays).values(values).on_conflict_do_nothing().returning(replays)
    ).first():
        return replay, True
    db.execute(sessions.delete().where(sessions.c.pk == session.pk))
    same_key = _owned_by(owner) & (replays.c.idempotency_key == fields["idempotency_key"])
    replay = db.execute(replays.select().where(same_key)).one()
    if replay.fingerprint != fields["fingerprint"]:
        message = "This Idempotency-Key was used for another replay. Send a new key."
        raise Conflict(message, code="idempotency_conflict", param="Idempotency-Key")
    return replay, False


def get_replay(db: sa.Connection, owner: Owner, replay_id: str, *, lock: bool = False) -> ReplayRow:
    query = replays.select().where(_owned_by(owner), replays.c.id == replay_id)
    if lock:
        db.execute(_hold_session(query))
    replay = db.execute(query.with_for_update(key_share=True) if lock else query).first()
    if replay is None:
        raise NotFound("There is no such replay in this scope.", code="replay_not_found")
    return replay


def _hold_session(replay: sa.Select[Any], *, skip_locked: bool = False) -> sa.Select[Any]:
    """An erasure locks a replay's session and then the replay, so everyone else must too."""
    session_pk = replay.with_only_columns(replays.c.session_pk).scalar_subquery()
    query = sa.select(sessions.c.pk).where(sessions.c.pk == session_pk)
    return query.with_for_update(key_share=True, skip_locked=skip_locked)


def list_replays(db: sa.Connection, owner: Owner, page: PageRequest) -> Json:
    query = replays.select().where(_owned_by(owner))
    cursor = _owned_by(owner) & (replays.c.id == page.after)
    return read_page(db, query, page, sort_by=[replays.c.pk], cursor=cursor, to_json=replay_json)


def active_replay_pks(db: sa.Connection) -> list[int]:
    return list(db.scalars(sa.select(replays.c.pk).where(_IS_ACTIVE)))


def lock_active_replay(db: sa.Connection, replay_pk: int) -> ReplayRow | None:
    """None if it has ended, or someone else is at work on it."""
    query = replays.select().where(replays.c.pk == replay_pk, _IS_ACTIVE)
    if db.execute(_hold_session(query, skip_locked=True)).first() is None:
        return None
    return db.execute(query.with_for_update(key_share=True)).first()


def start_replay(db: sa.Connection, replay: ReplayRow) -> None:
    if replay.status == "draft":
        _run(db, replay, started_at=NOW)


def cancel_replay(db: sa.Connection, replay: ReplayRow) -> None:
    if replay.finished_at is None:
        _update(db, replay, status="cancelling")


def retry_replay(db: sa.Connection, replay: ReplayRow, limits: Json) -> None:
    """Run again the turns that failed or never finished. Completed turns keep their results."""
    if replay.finished_at is None:
        raise Conflict("This replay has not ended. Wait for it, or cancel it.", code="replay_running")
    failed = (replay_turns.c.replay_pk == replay.pk) & (replay_turns.c.status == "failed")
    conversations = replay_conversations.update().where(
        replay_conversations.c.replay_pk == replay.pk,
        replay_conversations.c.position.in_(sa.select(replay_turns.c.position).where(failed)),
    )
    # The memory may summarize turns that come after the failed one.
    db.execute(conversations.values(status="waiting", memory=None))
    cleared = dict.fromkeys(("status", "output", "state", "error", "usage", "latency_ms"))
    db.execute(replay_turns.update().where(failed).values(cleared))
    _run(
        db,
        replay,
        failed=0,
        stop_reason=None,
        finished_at=None,
        started_at=replay.started_at or NOW,
        **limits,
    )


def advance_replay(db: sa.Connection, replay: ReplayRow, retention: timedelta) -> Advanced:
    step = call(db, "advance_replay", replay_pk=replay.pk)
    if step["end"]:
        _end(db, replay, step["end"], retention)
    return Advanced(step["queued"], bool(step["end"]))


def erase_replay(db: sa.Connection, replay: ReplayRow) -> None:
    running = sa.select(replay_conversations.c.session_pk).where(
        replay_conversations.c.running_in == replay.pk
    )
    db.execute(sessions.delete().where(sessions.c.pk.in_([*db.scalars(running), replay.session_pk])))


def uncollected_turns(db: sa.Connection, replay: ReplayRow) -> dict[str, int]:
    """How many turns of each status the conversations that are still running have."""
    own = replay_conversations.c
    query = sa.select(turns.c.status, sa.func.count()).group_by(turns.c.status)
    query = query.where(own.running_in == replay.pk, turns.c.session_pk == own.session_pk)
    return {status: count for status, count in db.execute(query)}  # noqa: C416


def replay_json(replay: ReplayRow, uncollected: dict[str, int] | None = None) -> Json:
    names = ("name", "tenant", "scope", "agent", "mode", "tools", "concurrency", "max_tokens", "status")
    names_after = ("stop_reason", "conversations", "turns", "total_tokens", "prices", "metadata")
    return {
        "id": replay.id,
        "object": "replay",
        **{name: getattr(replay, name) for name in (*names, *names_after)},
        **{
            name: getattr(replay, name) + (uncollected or {}).get(name, 0) for name in ("completed", "failed")
        },
        **{name: iso(getattr(replay, name)) for name in ("created_at", "started_at", "finished_at")},
    }


def _run(db: sa.Connection, replay: ReplayRow, **values: object) -> None:
    _update(db, replay, status="running", **values)
    db.execute(sessions.update().where(sessions.c.pk == replay.session_pk).values(expires_at=None))


def _end(db: sa.Connection, replay: ReplayRow, why: str, retention: timedelta) -> None:
    # Counted afresh, because an erased session takes its copy out of the replay.
    count, own = sa.func.count(), replay_turns.c
    by_status = [count.filter(own.status == name).label(name) for name in ("completed", "failed")]
    counts = db.execute(sa.select(count.label("turns"), *by_status).where(own.replay_pk == replay.pk)).one()
    ended = _update(
        db,
        replay,
        status="completed" if why == "completed" else "cancelled",
        stop_reason=None if why == "completed" else why,
        conversations=sa.select(count).where(replay_conversations.c.replay_pk == replay.pk).scalar_subquery(),
        finished_at=NOW,
        **counts._asdict(),
    )
    session = sessions.update().where(sessions.c.pk == replay.session_pk)
    db.execute(session.values(expires_at=NOW + retention))
    if ended.callback_url:
        _owe_delivery(db, ended)


def _owe_delivery(db: sa.Connection, replay: ReplayRow) -> None:
    event = {
        "type": f"replay.{replay.status}",
        "timestamp": iso(replay.finished_at),
        "data": replay_json(replay),
    }
    earlier = sa.select(sa.func.count()).where(deliveries.c.session_pk == replay.session_pk)
    db.execute(
        deliveries.insert().values(
            id=new_id("dlv"),
            session_pk=replay.session_pk,
            tenant=replay.tenant,
            scope=replay.scope,
            turn_id=replay.id,
            turn_seq=earlier.scalar_subquery(),
            type=event["type"],
            url=replay.callback_url,
            body=jsonio.dumps(event),
        )
    )
    call(db, "schedule_deliveries", session_pk=replay.session_pk)


def _update(db: sa.Connection, replay: ReplayRow, **values: object) -> ReplayRow:
    return db.execute(
        replays.update().where(replays.c.pk == replay.pk).values(values).returning(replays)
    ).one()

"""A replay under way: start, advance, cancel, retry and erase."""

from datetime import timedelta

import sqlalchemy as sa

from turnlane.core import jsonio
from turnlane.core.errors import Conflict, Unavailable
from turnlane.core.ids import Owner, new_id
from turnlane.core.jsonio import Json
from turnlane.db.columns import NOW
from turnlane.db.pool import call
from turnlane.db.rows import read_all
from turnlane.features.replays.scenarios import plan_next_moves, start_unfinished_over
from turnlane.features.replays.stored import ReplayRow, lock_first, lock_replay, read_replay
from turnlane.features.replays.tables import ReplayStatus, replay_conversations, replay_turns, replays
from turnlane.features.replays.verdicts import ask_more, keep_answers, lock_questions
from turnlane.features.usage.budgets import check_budget
from turnlane.queue.backend import Backend
from turnlane.queue.tables import sessions

_IS_ACTIVE = sa.text("status IN ('running', 'cancelling')")


def start_replay(backend: Backend, owner: Owner, replay_id: str) -> Json:
    """Start a draft. Workers look for running replays by themselves, so nothing is sent to them."""
    with backend.db.transaction() as db:
        if (replay := lock_replay(db, owner, replay_id)).status == ReplayStatus.DRAFT:
            _run(db, replay, started_at=NOW)
    return read_replay(backend, owner, replay_id)


def advance_replays(backend: Backend) -> None:
    """Collect each running replay's finished conversations, and queue its next."""
    with backend.db.connect() as db:
        active = db.scalars(sa.select(replays.c.pk).where(_IS_ACTIVE)).all()
    faults = []
    for replay_pk in active:
        try:
            if queued := advance_replay(backend, replay_pk):
                backend.wake_slots(queued)
        except Unavailable:
            raise
        except Exception as fault:
            # One replay's fault must not hold up those after it.
            faults.append(fault)
    if faults:
        raise faults[0]


def advance_replay(backend: Backend, replay_pk: int) -> int:
    """Move one replay on, and end it if it is over.

    Returns how many conversations it queued: none if the replay has ended, or another worker is advancing it.
    """
    with backend.db.transaction() as db:
        replay = lock_first(
            db, replays.select().where(replays.c.pk == replay_pk, _IS_ACTIVE), skip_locked=True
        )
        if replay is None:
            return 0
        if (step := call(db, "advance_replay", replay_pk=replay.pk, may_plan=True)) is None:
            plan_next_moves(db, replay)
            step = call(db, "advance_replay", replay_pk=replay.pk, may_plan=False)
        why = _after_judging(db, replay, step["end"]) if step["end"] and replay.judge else step["end"]
        if why:
            _end(db, replay, why, timedelta(days=backend.settings.retention_days))
    return int(step["queued"])


def _after_judging(db: sa.Connection, replay: ReplayRow, why: str) -> str | None:
    """Why the replay is over, or None while its judge is at work."""
    asked = lock_questions(db, replay)
    if replay.status == ReplayStatus.CANCELLING:
        why = "requested"
    if why == "completed" and not (asked and asked.finished_at):
        if asked is None or asked.status == ReplayStatus.DRAFT:
            ask_more(db, replay, asked)
        return None
    if asked is None:
        return why
    keep_answers(db, replay, asked)
    _erase(db, asked)
    return asked.stop_reason or why


def judge_replay(backend: Backend, owner: Owner, replay_id: str, judge: str) -> Json:
    """Judge a completed replay. A verdict stays until this judge has given one in its place."""
    with backend.db.transaction() as db:
        replay = lock_replay(db, owner, replay_id)
        if replay.kind == "scenarios":
            raise Conflict("A scenario names its own judge, under expect.", code="replay_of_scenarios")
        if replay.status == ReplayStatus.COMPLETED:
            if replay.judge not in (None, judge):
                its_verdicts = replay_turns.update().filter_by(replay_pk=replay.pk, judged_by=None)
                db.execute(
                    its_verdicts.where(replay_turns.c.verdict.is_not(None)).values(judged_by=replay.judge)
                )
            # Its callback was sent when it first completed, and is not sent again.
            _run(db, replay, judge=judge, finished_at=None, callback_url=None)
        elif replay.finished_at or replay.judge not in (None, judge):
            raise Conflict(
                "Let this replay complete first: wait for it, or retry it.", code="replay_not_completed"
            )
        else:
            _update(db, replay, judge=judge)
    return read_replay(backend, owner, replay_id)


def cancel_replay(backend: Backend, owner: Owner, replay_id: str) -> Json:
    with backend.db.transaction() as db:
        if (replay := lock_replay(db, owner, replay_id)).finished_at is None:
            _update(db, replay, status=ReplayStatus.CANCELLING)
    # Done here, because there may be no worker running.
    advance_replay(backend, replay.pk)
    return read_replay(backend, owner, replay_id)


def retry_replay(backend: Backend, owner: Owner, replay_id: str, limits: Json) -> Json:
    """Run again the turns that failed or never finished. Completed turns keep their results."""
    with backend.db.transaction() as db:
        replay = lock_replay(db, owner, replay_id)
        if replay.finished_at is None:
            raise Conflict("This replay has not ended. Wait for it, or cancel it.", code="replay_running")
        if replay.kind == "scenarios":
            replay = _update(db, replay, **start_unfinished_over(db, replay))
        failed = (replay_turns.c.replay_pk == replay.pk) & (replay_turns.c.status == "failed")
        conversations = replay_conversations.update().where(
            replay_conversations.c.replay_pk == replay.pk,
            replay_conversations.c.position.in_(sa.select(replay_turns.c.position).where(failed)),
        )
        # The summary may cover turns that come after the failed one.
        db.execute(conversations.values(status="waiting", window_state=None))
        cleared = dict.fromkeys(("status", "output", "state", "error", "usage", "latency_ms"))
        cleared |= dict.fromkeys(("served_by", "agent_version", "cost", "acts"))
        db.execute(replay_turns.update().where(failed).values(cleared))
        afresh = {
            "failed": 0,
            "stop_reason": None,
            "finished_at": None,
            "started_at": replay.started_at or NOW,
        }
        # They are the versions of the turns that keep their results, and of those that run now.
        if not replay.completed:
            limits = limits | {"agent_versions": []}
        _run(db, replay, **afresh, **limits)
    return read_replay(backend, owner, replay_id)


def erase_replay(backend: Backend, owner: Owner, replay_id: str) -> None:
    with backend.db.transaction() as db:
        replay = lock_replay(db, owner, replay_id)
        if asked := lock_questions(db, replay):
            _erase(db, asked)
        _erase(db, replay)


def _erase(db: sa.Connection, replay: ReplayRow) -> None:
    _erase_parked(db, replay)
    running = sa.select(replay_conversations.c.session_pk).filter_by(running_in=replay.pk)
    db.execute(sessions.delete().where(sessions.c.pk.in_([*db.scalars(running), replay.session_pk])))


def _erase_parked(db: sa.Connection, replay: ReplayRow) -> None:
    parked = sa.select(replay_conversations.c.parked_pk).filter_by(replay_pk=replay.pk)
    db.execute(sessions.delete().where(sessions.c.pk.in_(parked)))


def _run(db: sa.Connection, replay: ReplayRow, **values: object) -> None:
    check_budget(db, replay.tenant)
    _update(db, replay, status=ReplayStatus.RUNNING, **values)
    db.execute(sessions.update().where(sessions.c.pk == replay.session_pk).values(expires_at=None))


def _end(db: sa.Connection, replay: ReplayRow, why: str, retention: timedelta) -> None:
    _erase_parked(db, replay)
    # Counted afresh, because an erased session takes its copy out of the replay.
    count, own = sa.func.count(), replay_turns.c
    by_status = [count.filter(own.status == name).label(name) for name in ("completed", "failed")]
    counts = db.execute(sa.select(count.label("turns"), *by_status).where(own.replay_pk == replay.pk)).one()
    ended = _update(
        db,
        replay,
        status=ReplayStatus.COMPLETED if why == "completed" else ReplayStatus.CANCELLED,
        stop_reason=None if why == "completed" else why,
        conversations=sa.select(count).where(replay_conversations.c.replay_pk == replay.pk).scalar_subquery(),
        finished_at=NOW,
        **counts._asdict(),
    )
    session = sessions.update().where(sessions.c.pk == replay.session_pk)
    db.execute(session.values(expires_at=NOW + retention))
    if ended.callback_url:
        event = {
            "type": f"replay.{ended.status}",
            "at": ended.finished_at,
            "data": jsonio.dumps(ended.to_json()),
        }
        call(
            db,
            "owe_callback",
            session_pk=ended.session_pk,
            subject=ended.id,
            url=ended.callback_url,
            id=new_id("dlv"),
            **event,
        )


def _update(db: sa.Connection, replay: ReplayRow, **values: object) -> ReplayRow:
    return read_all(
        db, ReplayRow, replays.update().where(replays.c.pk == replay.pk).values(values).returning(replays)
    )[0]

"""Reading, listing, resending and forgetting deliveries."""

import json
from datetime import timedelta
from typing import Any

import sqlalchemy as sa

from turnlane.core.errors import Conflict, NotFound
from turnlane.core.ids import Owner, Scopes, check_session_id
from turnlane.core.jsonio import Json
from turnlane.core.pages import PageRequest
from turnlane.core.sent import iso
from turnlane.core.turn import TurnStatus
from turnlane.core.urls import without_password
from turnlane.db.columns import NOW
from turnlane.db.paging import read_page
from turnlane.db.pool import call
from turnlane.db.rows import delete_older
from turnlane.features.callbacks.tables import deliveries
from turnlane.features.callbacks.types import DeliveryStatus
from turnlane.features.inbox.tables import inbox_items, may_be_open, was_dismissed
from turnlane.queue.backend import Backend
from turnlane.queue.sessions import find_session, owned_by
from turnlane.queue.tables import jobs, sessions, turns
from turnlane.queue.turns import is_persons_reply
from turnlane.queue.workers import TAKES_WORK

_ITS_JOB = sa.and_(
    jobs.c.session_pk == deliveries.c.session_pk, jobs.c.kind == "callback", jobs.c.key == deliveries.c.id
)
_WAITING_FOR = sa.case(
    (deliveries.c.status != "pending", None),
    (jobs.c.leased & (jobs.c.due_at > NOW), None),
    (~sa.exists().where(TAKES_WORK), "no_worker"),
    (jobs.c.due_at.is_(None), "earlier_callback"),
    (jobs.c.due_at > NOW, "retry"),
    else_="free_slot",
)
_WITHOUT_BODY = sa.select(
    *(column for column in deliveries.c if column.name != "body"),
    sessions.c.id.label("session_id"),
    _WAITING_FOR.label("waiting_for"),
    sa.case((~jobs.c.leased, jobs.c.due_at)).label("next_attempt_at"),
).select_from(deliveries.outerjoin(jobs, _ITS_JOB).join(sessions, sessions.c.pk == deliveries.c.session_pk))

_later = deliveries.alias("later")
# Whether a later reply has reached the customer, at another address or from a person who has seen the session.
_IS_MENDED = sa.exists().where(
    _later.c.session_pk == deliveries.c.session_pk,
    _later.c.turn_seq > deliveries.c.turn_seq,
    _later.c.status == "delivered",
    turns.c.id == _later.c.turn_id,
    turns.c.output_text.is_not(None),
    (_later.c.lane != deliveries.c.lane) | is_persons_reply(turns),
)


def list_deliveries(
    backend: Backend,
    owner: Scopes,
    page: PageRequest,
    *,
    status: DeliveryStatus | None = None,
    session_id: str | None = None,
    turn_id: str | None = None,
) -> Json:
    query = _WITHOUT_BODY.where(owned_by(owner, deliveries))
    if status is not None:
        # The planner can match a partial index only against a status written into the statement.
        query = query.where(deliveries.c.status == sa.literal(status.value, literal_execute=True))
    if session_id is not None:
        query = query.where(owned_by(owner), sessions.c.id == check_session_id(session_id))
    if turn_id is not None:
        query = query.where(deliveries.c.turn_id == turn_id)
    cursor = owned_by(owner, deliveries) & (deliveries.c.id == page.after)
    return read_page(backend.db, query, page, [deliveries.c.pk], cursor, _delivery_json)


def get_delivery(backend: Backend, owner: Owner, delivery_id: str) -> Json:
    with backend.db.connect() as db:
        return _read(db, owner, delivery_id)


def resend_delivery(
    backend: Backend, owner: Owner, delivery_id: str, if_status: DeliveryStatus | None = None
) -> Json:
    """Queue the delivery again. If its session's callbacks to that URL are waiting to retry, end that wait."""
    with backend.db.transaction() as db:
        named = deliveries.c.id == delivery_id
        session_pk = sa.select(deliveries.c.session_pk).where(named).scalar_subquery()
        session = find_session(db, (sessions.c.pk == session_pk) & owned_by(owner), lock=True)
        if session is None:
            raise _no_delivery()
        # The second of two people who saw it fail would otherwise send it twice.
        if if_status and (status := _read(db, owner, delivery_id)["status"]) != if_status:
            raise Conflict(f"This delivery is {status} now, so it was not sent again.", code="status_changed")
        call(db, "on_delivery_resent", id=delivery_id)
        again = deliveries.update().values(status="pending", failures=0, resent_at=NOW, finished_at=None)
        lane = db.scalar(again.where(named).returning(deliveries.c.lane))
        if lane is None:
            raise _no_delivery()
        in_lane = (deliveries.c.session_pk == session.pk) & (deliveries.c.lane == lane)
        # Cutting a lease short would put two requests of one lane in flight.
        waiting = (jobs.c.due_at > NOW) & ~jobs.c.leased
        db.execute(jobs.update().where(_ITS_JOB, in_lane, waiting).values(due_at=NOW))
        call(db, "schedule_lane", session_pk=session.pk, lane=lane)
        call(db, "recheck_inbox", session_pk=session.pk)
        return _read(db, owner, delivery_id)


def _read(db: sa.Connection, owner: Owner, delivery_id: str) -> Json:
    query = _WITHOUT_BODY.add_columns(deliveries.c.body)
    row = db.execute(query.where(owned_by(owner, deliveries), deliveries.c.id == delivery_id)).first()
    if row is None:
        raise _no_delivery()
    return _delivery_json(row) | {"body": json.loads(row.body)}


def undelivered(db: sa.Connection, session_pk: int, status: DeliveryStatus) -> list[tuple[Json, int]]:
    """For up to five of the session's URLs, the first delivery with this status, and how many more there are.

    Those that somebody has dealt with are left out.
    """
    wanted = (deliveries.c.session_pk == session_pk) & (deliveries.c.status == status.value)
    wanted &= (
        ~deliveries.c.type.startswith("inbox.") & ~_IS_MENDED & ~was_dismissed(session_pk, deliveries.c.id)
    )
    if status != DeliveryStatus.PENDING:
        # A failed callback with no reply in it lost nothing. A pending one still delays those behind it.
        wanted &= sa.exists().where(
            turns.c.id == deliveries.c.turn_id,
            turns.c.status != TurnStatus.CANCELLED,
            *(column.is_(None) for column in turns.c["merged_into", "skipped", "replaced_by"]),
        )
    firsts = (
        sa.select(deliveries.c.pk, sa.func.count().over(partition_by=deliveries.c.lane).label("total"))
        .select_from(deliveries.outerjoin(jobs, _ITS_JOB))
        .where(wanted)
        .distinct(deliveries.c.lane)
        # The one that is being tried may be a later one, after an earlier one was resent.
        .order_by(deliveries.c.lane, jobs.c.due_at.is_(None), deliveries.c.turn_seq)
        .subquery()
    )
    query = _WITHOUT_BODY.add_columns(firsts.c.total).join(firsts, firsts.c.pk == deliveries.c.pk)
    rows = db.execute(query.order_by(deliveries.c.turn_seq).limit(5))
    return [(_delivery_json(row), row.total - 1) for row in rows]


def was_delivered(db: sa.Connection, turn_id: str) -> bool:
    return db.scalar(sa.select(deliveries.c.pk).filter_by(turn_id=turn_id, status="delivered")) is not None


def count_pending(db: sa.Connection) -> int:
    return (
        db.scalar(sa.select(sa.func.count()).where(sa.text("status = 'pending'")).select_from(deliveries))
        or 0
    )


def forget_old_deliveries(backend: Backend) -> bool:
    """Delete deliveries that ended before the retention period.

    A lost reply stays until somebody deals with its inbox item.
    """
    is_listed = may_be_open(deliveries.c.session_pk, inbox_items.c.key == deliveries.c.id)
    is_owed = (deliveries.c.status != "delivered") & is_listed
    age = timedelta(days=backend.settings.retention_days)
    return delete_older(backend.db, deliveries.c.finished_at, age, ~is_owed)


def _no_delivery() -> NotFound:
    return NotFound("There is no such delivery in this scope.", code="delivery_not_found")


def _delivery_json(row: sa.Row[Any]) -> Json:
    subject = row.type.partition(".")[0]
    return {
        "id": row.id,
        "object": "delivery",
        "scope": row.scope,
        "type": row.type,
        "session_id": None if subject == "replay" else row.session_id,
        "turn_id": row.turn_id if subject == "turn" else None,
        "replay_id": row.turn_id if subject == "replay" else None,
        "url": without_password(row.url),
        "status": row.status,
        "waiting_for": row.waiting_for,
        "attempts": row.attempts,
        "next_attempt_at": iso(row.next_attempt_at),
        "created_at": iso(row.created_at),
        "finished_at": iso(row.finished_at),
    }

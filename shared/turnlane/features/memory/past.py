"""A scope's memory as it was when a stored turn ran, and as a replay of that turn is to see it."""

from datetime import datetime, timedelta
from typing import NamedTuple

import sqlalchemy as sa

from turnlane.core.ids import Owner
from turnlane.core.jsonio import Json
from turnlane.features.memory.tables import memory, past_memory, replay_memory
from turnlane.features.memory.types import key_hash
from turnlane.queue.backend import Backend
from turnlane.queue.claim import Claim
from turnlane.queue.sessions import owned_by
from turnlane.queue.tables import sessions

_VALUES_LAST = timedelta(days=30)
_past = past_memory.c


class PastMemory(NamedTuple):
    values: Json
    # The hashes of the keys whose value is not known.
    lost: set[str]


def memory_at(db: sa.Connection, owner: Owner, moment: datetime | None) -> PastMemory:
    """The scope's memory as it was at a moment, or as it is now if that is None."""
    # Read first, so that a write between the two reads is found in the second.
    now = db.execute(memory.select().where(owned_by(owner, memory)).order_by(memory.c.key)).all()
    if moment is None:
        return PastMemory({row.key: row.value for row in now}, set())
    first_later = (
        sa.select(_past.key_hash, _past.since, _past.value, _past.value.is_not(None).label("is_kept"))
        .where(owned_by(owner, past_memory), _past.until > moment)
        .distinct(_past.key_hash)
        .order_by(_past.key_hash, _past.pk)
    )
    then = {row.key_hash: row for row in db.execute(first_later)}
    found = PastMemory({}, set())
    for row in now:
        old = then.pop(row.key_hash, None)
        if old is None and row.updated_at <= moment:
            found.values[row.key] = row.value
        elif old and old.is_kept and old.since <= moment:
            found.values[row.key] = old.value
        elif old is None or old.since:
            found.lost.add(row.key_hash.hex)
    found.lost.update(old.key_hash.hex for old in then.values() if old.since)
    return found


def memory_for_replay(db: sa.Connection, claim: Claim) -> PastMemory:
    """The memory that a replayed turn sees: as it was then, with the changes of its own conversation.

    A change is passed over if something else wrote that key later.
    """
    owner, ran_at = Owner(claim.tenant, claim.scope), claim.options.get("first_ran_at")
    moment = datetime.fromisoformat(ran_at) if ran_at else None
    found = PastMemory({}, set()) if claim.options.get("own_memory") else memory_at(db, owner, moment)
    changes = db.execute(replay_memory.select().filter_by(session_pk=claim.session_pk)).all()
    written = _last_writes(db, owner, moment) if changes and moment else {}
    for row in changes:
        value = row.change[0] if row.change else None
        about: Json = dict(*row.change[1:]) if row.change else {"removed": True}
        hashed = key_hash(row.key)
        if about.get("at") and hashed in written and written[hashed] > datetime.fromisoformat(about["at"]):
            continue
        found.lost.discard(hashed)
        if about.get("removed"):
            found.values.pop(row.key, None)
        else:
            found.values[row.key] = value
    return PastMemory(dict(sorted(found.values.items())), found.lost)


def lost_keys(db: sa.Connection, claim: Claim) -> Json:
    return dict.fromkeys(memory_for_replay(db, claim).lost, True)


def forget_past(backend: Backend) -> None:
    """Delete the past values that no replay can need. A row is of use only to a session that is older than it."""
    is_needed = sa.exists().where(
        sessions.c.tenant == _past.tenant,
        sessions.c.scope == _past.scope,
        sessions.c.created_at < _past.until,
    )
    old = past_memory.update().where(_past.value.is_not(None), _past.until < sa.func.now() - _VALUES_LAST)
    with backend.db.connect() as db:
        db.execute(past_memory.delete().where(~is_needed))
        db.execute(old.values(value=sa.null()))


def _last_writes(db: sa.Connection, owner: Owner, moment: datetime) -> dict[str, datetime]:
    query = sa.select(_past.key_hash, sa.func.max(_past.until)).group_by(_past.key_hash)
    rows = db.execute(query.where(owned_by(owner, past_memory), _past.until <= moment))
    return {hashed.hex: until for hashed, until in rows}

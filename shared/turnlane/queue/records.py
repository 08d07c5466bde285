"""What a session's agents remember besides its history, stored as one difference for each turn.

A row has the position at which its turn's messages end, so the record goes back whenever the history does.
A draft is what an engine needs in order to go on with an unfinished run. A session has at most one.
"""

from typing import Any, NamedTuple

import sqlalchemy as sa

from turnlane.core import jsonio, rewrites
from turnlane.core.json_delta import Delta, apply_delta, delta_between
from turnlane.core.jsonio import Json
from turnlane.core.messages import Message
from turnlane.core.signing import Signer
from turnlane.queue.progress import put_together
from turnlane.queue.sessions import SessionRow
from turnlane.queue.tables import drafts, records


class Records(NamedTuple):
    """A session's records, as they are after the row at `position`."""

    value: Json = {}  # noqa: RUF012
    position: int = 0
    # About how many characters they have.
    size: int = 0

    def followed_by(self, value: Json, position: int, signer: Signer, session: str) -> tuple["Records", Json]:
        """These records after a turn, and the row to store for it."""
        delta = delta_between(self.value, value) if self.position else ["is", value]
        signature = signer.sign(_name(session), self.position, position, {"delta": delta})
        row = {"after": self.position, "position": position, "delta": delta, "signature": signature}
        return Records(value, position, self.size + len(jsonio.encode(delta))), row


def load_records(db: sa.Connection, signer: Signer, session_pk: int, session: str, known: Records) -> Records:
    """Apply the rows after `known`. From one that fails its signature on, the agent is given the history instead."""
    for row in _genuine(db, signer, session_pk, session, known.position):
        known = Records(
            apply_delta(known.value, row.delta), row.position, known.size + len(jsonio.encode(row.delta))
        )
    return known


def load_draft(db: sa.Connection, session_pk: int) -> list[Json]:
    query = sa.select(drafts.c.kept, drafts.c.entries).filter_by(session_pk=session_pk)
    return put_together(db.execute(query.order_by(drafts.c.number)).tuples())


def forget_records(db: sa.Connection, session_pk: int, position: int) -> None:
    """Drop the draft and the rows from `position` on, because the history has been cut there."""
    db.execute(records.delete().where(records.c.session_pk == session_pk, records.c.position >= position))
    forget_draft(db, session_pk)


def redact_records(
    db: sa.Connection, signer: Signer, session: SessionRow, position: int, history: list[Message]
) -> None:
    """The message at `position` has changed or gone, so nothing that may have been made from it stays.

    The later rows keep only the rewrites of messages that are still in the `history`.
    """
    deltas: list[tuple[int, Delta]] = []
    later: list[tuple[int, rewrites.Rewrites]] = []
    value: Json = {}
    kept: Json = {}
    for row in _genuine(db, signer, session.pk, session.signed_name):
        before, value = value.get(rewrites.KEY), apply_delta(value, row.delta)
        if row.position < position:
            deltas.append((row.position, row.delta))
            kept = value
        elif value.get(rewrites.KEY) is not before:
            later.append((row.position, rewrites.merged(value.get(rewrites.KEY))))
    remaining = rewrites.digests_in(history, rewrites.merged(value.get(rewrites.KEY)))
    for at, made in later:
        before, kept = kept, kept | {rewrites.KEY: rewrites.only(made, remaining)}
        deltas.append((at, delta_between(before, kept) if deltas else ["is", kept]))
    forget_records(db, session.pk, 0)
    _store(db, signer, session, deltas)


def forget_draft(db: sa.Connection, session_pk: int) -> None:
    db.execute(drafts.delete().filter_by(session_pk=session_pk))


def copy_records(db: sa.Connection, signer: Signer, source: SessionRow, copy: SessionRow, end: int) -> None:
    """Give `copy` the records that `source` had when its history ended at position `end`."""
    rows = _genuine(db, signer, source.pk, source.signed_name)
    _store(db, signer, copy, [(row.position, row.delta) for row in rows if row.position <= end])


def replace_records(db: sa.Connection, signer: Signer, session: SessionRow, value: Json, end: int) -> None:
    db.execute(records.delete().filter_by(session_pk=session.pk))
    _store(db, signer, session, [(end, ["is", value])])


def sign_records(db: sa.Connection, signer: Signer, session: SessionRow, *, trust: bool) -> None:
    """Sign a locked session's records with the first key. Without `trust`, those that fail their check go."""
    rows = _genuine(db, signer, session.pk, session.signed_name, trusted="all" if trust else "unsigned")
    db.execute(records.delete().filter_by(session_pk=session.pk))
    _store(db, signer, session, [(row.position, row.delta) for row in rows])


def _genuine(
    db: sa.Connection, signer: Signer, session_pk: int, session: str, after: int = 0, trusted: str = ""
) -> list[sa.Row[Any]]:
    query = records.select().where(records.c.session_pk == session_pk, records.c.position > after)
    found = []
    for row in db.execute(query.order_by(records.c.position)):
        is_trusted = trusted == "all" or (trusted == "unsigned" and row.signature is None)
        signed = _name(session), after, row.position, {"delta": row.delta}
        if not is_trusted and not signer.accepts(*signed, row.signature):
            break
        found.append(row)
        after = row.position
    return found


def _store(db: sa.Connection, signer: Signer, session: SessionRow, deltas: list[tuple[int, Delta]]) -> None:
    rows, previous = [], 0
    for position, delta in deltas:
        signature = signer.sign(_name(session.signed_name), previous, position, {"delta": delta})
        rows.append({"session_pk": session.pk, "position": position, "delta": delta, "signature": signature})
        previous = position
    if rows:
        db.execute(records.insert(), rows)


def _name(session: str) -> str:
    return f"records of {session}"

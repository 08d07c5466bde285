"""Bringing an exported session back with all that it had. Nothing that was under way is run or sent again."""

import base64
import json
from datetime import UTC, datetime, timedelta
from itertools import groupby
from typing import Literal

import psycopg
import sqlalchemy as sa

from turnlane.core.errors import Conflict
from turnlane.core.ids import SessionKey
from turnlane.core.signing import Signer
from turnlane.core.step import StepStatus
from turnlane.db.failures import is_transient
from turnlane.db.functions import sql_function
from turnlane.db.pool import call
from turnlane.db.revision import REVISION
from turnlane.features.description import Restored
from turnlane.features.files.stored import keep_file, store_files_of
from turnlane.features.installed import features
from turnlane.features.transfers.lines import installation_id
from turnlane.features.transfers.receiving import Received
from turnlane.features.transfers.rows import insert_rows, names_others_rows, unreadable
from turnlane.queue.cancel import cancel_unfinished
from turnlane.queue.history import load_history, sign_history
from turnlane.queue.records import sign_records
from turnlane.queue.sessions import SessionRow, find_session, get_session, has_key
from turnlane.queue.tables import sessions, steps, turns

Pending = Literal["keep", "drop"]

_CUT_SHORT = {
    "type": "engine_error",
    "code": "imported",
    "param": None,
    "message": "This turn had not ended when its session was exported. It may have been answered since.",
}


class _NamesOthersRows(Exception):
    """The export refers to a turn, an approval or a task that another tenant or scope has here."""


def restore_session(
    db: sa.Connection,
    signer: Signer,
    key: SessionKey,
    received: Received,
    agent: str | None,
    parent_pk: int | None,
    pending: Pending | None,
) -> bool:
    """Restore the session whole and return True, or change nothing and return False if it can only be copied.

    It can only be copied if it is not a whole export, has been edited or moved, or is still here under any name.
    """
    is_same = received.has_rows and received.is_as_written and received.conversation.scope == key.scope
    if not is_same or find_session(db, has_key(key)):
        return False
    try:
        if received.about["revision"] > REVISION:
            raise unreadable("it is from a newer Turnlane")
        with db.begin_nested():
            session = _insert(db, key, received, agent, parent_pk)
            _sign(db, signer, session)
            _end_what_was_under_way(db, session)
            _restore_features(db, session, pending, received.about["installation"])
    except _NamesOthersRows:
        return False
    except sa.exc.DBAPIError as error:
        if isinstance(error.orig, psycopg.errors.UniqueViolation):
            return False
        if is_transient(error.orig or error):
            raise
        raise unreadable(f"PostgreSQL refused a row ({type(error.orig).__name__})") from None
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError):
        raise unreadable("it is damaged") from None
    return True


def _sign(db: sa.Connection, signer: Signer, session: SessionRow) -> None:
    history = load_history(db, session.pk)
    sign_history(db, signer, session, history.rows if history else [])
    sign_records(db, signer, session, trust=True)


def _restore_features(
    db: sa.Connection, session: SessionRow, pending: Pending | None, exported_by: str
) -> None:
    """Let each feature queue its pending work again, or drop it. Raise Conflict if the caller has to choose which."""
    is_own = exported_by == installation_id(db)
    conditions = (feature.has_pending for feature in features() if feature.has_pending is not None)
    if not (pending or is_own) and db.scalar(
        sa.select(sa.or_(*conditions)).where(sessions.c.pk == session.pk)
    ):
        problem = (
            "It has an approval, a schedule or a task pending, and is from another installation, where that may happen "
            "too. Choose --pending keep if that one has stopped, or else --pending drop."
        )
        raise Conflict(problem, code="pending_work", param="pending")
    for feature in features():
        if feature.restored:
            feature.restored(db, Restored(session=session, keeps_pending=pending != "drop"))
    # A row that no route could show must fail the import.
    shown = sql_function.turn_json(turns.table_valued(), sessions.table_valued())
    db.execute(sa.select(sa.func.count(shown)).join_from(turns, sessions).where(sessions.c.pk == session.pk))
    call(db, "on_session_changed", session_pk=session.pk)


def _insert(
    db: sa.Connection, key: SessionKey, received: Received, agent: str | None, parent_pk: int | None
) -> SessionRow:
    session = None
    for rows in received.rows():
        if names_others_rows(db, key.owner, rows):
            raise _NamesOthersRows
        for name, group in groupby(rows, lambda row: row[0]):
            texts = [text for _, text in group]
            if session is None and name == "sessions" and len(texts) == 1:
                session = _insert_session(db, key, texts[0], parent_pk, agent)
            elif session is None or name == "sessions":
                raise unreadable("it does not begin with one session")
            elif name == "files":
                for file in map(json.loads, texts):
                    keep_file(
                        db, session, base64.b64decode(file["data"]), file["filename"], file["media_type"]
                    )
            else:
                insert_rows(db, key, session.pk, name, texts)
    if session is None:
        raise unreadable("it has no session")
    for message in received.messages():
        store_files_of(db, session, [message])
    return session


def _insert_session(
    db: sa.Connection, key: SessionKey, text: str, parent_pk: int | None, agent: str | None
) -> SessionRow:
    row, now = json.loads(text), datetime.now(UTC)
    given = {"id": key.id, "hash": key.stable_hash(), "agent": agent, "source_pk": parent_pk}
    given["ready_at"] = now if row["head_seq"] <= row["last_seq"] else None
    if row["expire_after_seconds"]:
        given["expires_at"] = now + timedelta(seconds=row["expire_after_seconds"])
    insert_rows(db, key, 0, "sessions", [text], **given)
    return get_session(db, key)


def _end_what_was_under_way(db: sa.Connection, session: SessionRow) -> None:
    """Make the session's running calls unknown and fail its unfinished turns, so that they are in the inbox for a
    person to look at.
    """
    running = steps.update().filter_by(session_pk=session.pk, status=StepStatus.RUNNING)
    db.execute(running.values(status=StepStatus.INTERRUPTED))
    if session.ready_at:
        # Its tokens were spent where it ran.
        db.execute(
            turns.update().filter_by(session_pk=session.pk, finished_at=None).values(usage=None, cost=None)
        )
        cancel_unfinished(db, session, _CUT_SHORT)

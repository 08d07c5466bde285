"""Reading whole sessions, for an export or a replay."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa

from turnlane.core.errors import InvalidRequest
from turnlane.core.ids import AllScopes, Owner, Scopes
from turnlane.core.jsonio import Json
from turnlane.core.messages import Message
from turnlane.core.pages import as_list
from turnlane.core.signing import SignedMessage, Signer
from turnlane.db.cursors import read_cursor, write_cursor
from turnlane.db.paging import in_order, read_rows, size_of
from turnlane.db.rows import typed
from turnlane.features.feedback.tables import feedback
from turnlane.features.files.forms import for_export, reader, with_files
from turnlane.features.files.stored import EXPORTED_SIZE, attachments_of
from turnlane.features.installed import features
from turnlane.features.sessions.listed import is_listed
from turnlane.features.sessions.unstored import with_unstored
from turnlane.queue.backend import Backend
from turnlane.queue.records import Records, load_records
from turnlane.queue.sessions import SessionRow, owned_by
from turnlane.queue.tables import messages, sessions, turns
from turnlane.transcripts.conversation import Conversation


@dataclass(frozen=True, kw_only=True)
class Selection:
    """Sessions by their agent, by when they were last active, and by a rating that one of their turns has."""

    agent: str | None = None
    session_id: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    feedback: str | None = None
    all_scopes: bool = False
    include_responses: bool = False

    def of(self, owner: Owner) -> sa.ColumnElement[bool]:
        scopes: Scopes = AllScopes(owner.tenant) if self.all_scopes else owner
        where = owned_by(scopes) & is_listed(self.include_responses)
        if self.agent is not None:
            where &= sessions.c.agent == self.agent
        if self.session_id is not None:
            where &= sessions.c.id == self.session_id
        if self.since is not None:
            where &= sessions.c.updated_at >= self.since
        if self.until is not None:
            where &= sessions.c.updated_at < self.until
        if self.feedback is not None:
            rated = feedback["rating"].astext == self.feedback
            where &= sa.exists().where(turns.c.session_pk == sessions.c.pk, rated)
        return where


def select_session_pks(db: sa.Connection, owner: Owner, wanted: Selection, sample: int | None) -> list[int]:
    """Oldest first. A sample goes by a hash of the id, so two replays to be compared get the same one."""
    query = sa.select(sessions.c.pk).where(wanted.of(owner), sessions.c.last_position > 0)
    shuffled = query.order_by(
        sa.func.md5(sessions.c.scope + sessions.c.id if wanted.all_scopes else sessions.c.id)
    )
    return sorted(db.scalars(shuffled.limit(sample) if sample else query))


def describe_selection(
    db: sa.Connection, owner: Owner, wanted: Selection
) -> tuple[int, datetime | None, datetime | None]:
    """How many sessions a sample is taken from, and the first and the last time that one was last active."""
    active = sessions.c.updated_at
    query = sa.select(sa.func.count(), sa.func.min(active), sa.func.max(active))
    count, first, last = db.execute(query.where(wanted.of(owner), sessions.c.last_position > 0)).one()
    return count, first, last


def hold_sessions(db: sa.Connection, pks: Sequence[int]) -> list[int]:
    """Keep sessions from being erased until the transaction ends. One being erased now is left out."""
    query = sa.select(sessions.c.pk).where(sessions.c.pk.in_(pks))
    return list(db.scalars(query.with_for_update(read=True, key_share=True, skip_locked=True)))


def load_sessions(
    db: sa.Connection, signer: Signer, pks: Sequence[int]
) -> list[tuple[SessionRow, list[Message]]]:
    """Those that still exist, in the order given, each with its verified history of the same moment."""
    row = sa.func.json_build_array(messages.c.position, messages.c.message, messages.c.signature)
    history = sa.select(sa.func.json_agg(row)).where(messages.c.session_pk == sessions.c.pk).scalar_subquery()
    found = {
        row.pk: row
        for row in db.execute(sa.select(sessions, history.label("history")).where(sessions.c.pk.in_(pks)))
    }
    loaded = []
    for whole in (found[pk] for pk in pks if pk in found):
        session = typed(SessionRow, whole)
        rows = sorted((SignedMessage(*row) for row in whole.history or ()), key=lambda row: row.position)
        signer.verify(session.signed_name, rows, session.seal)
        loaded.append((session, [row.message for row in rows]))
    return loaded


def export_page(backend: Backend, owner: Owner, wanted: Selection, after: str | None, limit: int) -> Json:
    sort_by = [sessions.c.scope, sessions.c.id] if wanted.all_scopes else [sessions.c.id]
    start: list[object] | None = [after] if after else None
    if after and wanted.all_scopes and not (start := read_cursor(sort_by, after)):
        raise InvalidRequest("With all_scopes, after is the next_cursor of the page before.", param="after")
    query = in_order(sa.select(sessions.c.pk, *sort_by).where(wanted.of(owner)), sort_by, "asc", start)
    history = sa.select(sa.func.coalesce(sa.func.sum(size_of(messages.c.message)), 0))
    size = size_of(sessions.c.state, sessions.c.instructions) + EXPORTED_SIZE
    size += history.where(messages.c.session_pk == sessions.c.pk).scalar_subquery()
    with backend.db.transaction(snapshot=True) as db:
        page, has_more = read_rows(db, query, limit, size)
        loaded = load_sessions(db, backend.signer, [row.pk for row in page])
        rows = [session for session, _ in loaded]
        histories = with_unstored(db, {session.pk: history for session, history in loaded})
        added = [feature.export(db, rows) for feature in features() if feature.export]
        records = {
            row.pk: load_records(db, backend.signer, row.pk, row.signed_name, Records()) for row in rows
        }
    # A store may be slow, so files are read with no transaction open.
    for session in rows:
        histories[session.pk] = with_files(
            histories[session.pk], for_export, reader(backend, session.key.owner)
        )
    added.append({pk: {"attachments": sent} for pk, sent in attachments_of(backend, rows).items()})
    names = ("id", "metadata", "state", "agent", "instructions", "scope")
    conversations = [
        Conversation(
            messages=histories[session.pk],
            records=records[session.pk].value,
            **{name: getattr(session, name) for name in names},
        ).to_dict()
        | {name: value for by_pk in added for name, value in by_pk.get(session.pk, {}).items()}
        | ({"scope": session.scope} if wanted.all_scopes else {})
        for session in rows
    ]
    # The cursor has to move on even if the page's sessions were erased meanwhile.
    last = None if not page else write_cursor(sort_by, page[-1][1:]) if wanted.all_scopes else page[-1].id
    return as_list(conversations, has_more, last) | {"last_id": last}

"""Reading whole sessions, for an export. A replay chooses and reads its stored sessions in the same way."""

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
    """The pks of the chosen sessions, oldest first.

    A sample goes by a hash of the id, so two replays to be compared get the same one.
    """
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
    """Read the sessions that still exist, in the order given, each with its verified history of the same moment."""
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


def load_conversations(
    db: sa.Connection, signer: Signer, pks: Sequence[int]
) -> list[tuple[SessionRow, Conversation]]:
    """Read sessions as conversations, whose messages name their files and do not hold them.

    `db` must read one snapshot.
    """
    loaded = load_sessions(db, signer, pks)
    histories = with_unstored(db, {session.pk: history for session, history in loaded})
    of_scopes = {owner: fields_of_scope(db, owner) for owner in {session.key.owner for session, _ in loaded}}
    names = ("id", "metadata", "state", "agent", "instructions", "scope")
    return [
        (
            session,
            Conversation(
                messages=histories[session.pk],
                records=load_records(db, signer, session.pk, session.signed_name, Records()).value,
                **{name: getattr(session, name) for name in names},
                **of_scopes[session.key.owner],
            ),
        )
        for session, _ in loaded
    ]


def fields_of_scope(db: sa.Connection, owner: Owner) -> Json:
    return {
        name: value for each in features() if each.export for name, value in each.export(db, owner).items()
    }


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
        loaded = load_conversations(db, backend.signer, [row.pk for row in page])
    # A store may be slow, so files are read with no transaction open.
    attached = attachments_of(backend, [session for session, _ in loaded])
    conversations = []
    for session, conversation in loaded:
        conversation.messages = with_files(
            conversation.messages, for_export, reader(backend, session.key.owner)
        )
        added: Json = {"attachments": attached[session.pk]} if session.pk in attached else {}
        conversations.append(
            conversation.to_dict() | added | ({"scope": session.scope} if wanted.all_scopes else {})
        )
    # The cursor has to move on even if the page's sessions were erased meanwhile.
    last = None if not page else write_cursor(sort_by, page[-1][1:]) if wanted.all_scopes else page[-1].id
    return as_list(conversations, has_more, last) | {"last_id": last}

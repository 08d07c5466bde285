"""Writing a whole export, one session at a time."""

import json
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from typing import IO, Any

import sqlalchemy as sa

from turnlane.core import jsonio
from turnlane.core.ids import AllScopes, Owner
from turnlane.core.messages import Message
from turnlane.db.revision import REVISION
from turnlane.features.files.forms import for_export, reader, with_files
from turnlane.features.files.tables import files, session_files
from turnlane.features.memory.tables import memory
from turnlane.features.sessions.listed import IS_UNSTORED, is_listed
from turnlane.features.transfers.exporting import Selection, fields_of_scope, load_conversations
from turnlane.features.transfers.lines import Row, as_lines, installation_id
from turnlane.features.transfers.rows import read_rows
from turnlane.queue.backend import Backend
from turnlane.queue.records import Records, load_records
from turnlane.queue.sessions import owned_by
from turnlane.queue.tables import sessions
from turnlane.transcripts.conversation import Conversation

_PAGE = 500
_FILES = (
    sa.select(*files.c["id", "filename", "media_type"]).join_from(session_files, files).order_by(files.c.pk)
)


def export_lines(backend: Backend, owner: Owner, wanted: Selection) -> Iterator[str]:
    """Yield the lines of an export. Each session is as of one moment, and is followed by its children and branches."""
    with backend.db.connect() as db:
        about = {"revision": REVISION, "installation": installation_id(db)}
    is_top = sa.true() if wanted.session_id else sessions.c.source_pk.is_(None)
    query = sa.select(*sessions.c["pk", "scope", "id"]).where(wanted.of(owner), is_top)
    for row in _in_order(backend, query, sessions.c.scope, sessions.c.id):
        yield from _with_family(backend, row.pk, about, wanted.include_responses)
    if replace(wanted, all_scopes=False, include_responses=False) == Selection():
        yield from _scopes_with_no_session(backend, owner, wanted, about)


def _in_order(
    backend: Backend, query: sa.Select[*tuple[Any, ...]], *keys: sa.Column[str]
) -> Iterator[sa.Row[*tuple[Any, ...]]]:
    following = query = query.order_by(*keys).limit(_PAGE)
    while True:
        with backend.db.connect() as db:
            rows = db.execute(following).all()
        if not rows:
            return
        yield from rows
        following = query.where(sa.tuple_(*keys) > tuple(getattr(rows[-1], key.name) for key in keys))


def _with_family(backend: Backend, pk: int, about: dict[str, str], shows_responses: bool) -> Iterator[str]:
    # A slow client or store must not keep a transaction open, so the rows wait in a file.
    with tempfile.SpooledTemporaryFile(2**20, "w+", encoding="utf-8") as rows:
        with backend.db.transaction(snapshot=True) as db:
            if not (loaded := load_conversations(db, backend.signer, [pk])):
                return
            [(session, conversation)] = loaded
            last_record = load_records(db, backend.signer, pk, session.signed_name, Records()).position
            for name, text in read_rows(db, pk):
                # An import signs what it is given, so a record that fails its check must not get that far.
                if name != "records" or json.loads(text)["position"] <= last_record:
                    print(json.dumps([name, text]), file=rows)
            own_files = db.execute(_FILES.where(session_files.c.session_pk == pk)).all()
            is_shown = db.scalar(sa.select(is_listed(shows_responses)).where(sessions.c.pk == pk))
            below = sa.select(sessions.c.pk).where(
                sessions.c.source_pk == pk, sessions.c.priority == 0, ~IS_UNSTORED
            )
            family = db.scalars(below.order_by(sessions.c.pk)).all()
        said, conversation.messages = conversation.messages if is_shown else [], []
        items = _items(backend, session.key.owner, said, rows, [row._asdict() for row in own_files])
        yield from as_lines(conversation, about | {"hidden": session.hidden}, items)
    for child in family:
        yield from _with_family(backend, child, about | {"parent": session.id}, shows_responses)


def _items(
    backend: Backend, owner: Owner, said: list[Message], rows: IO[str], own_files: list[dict[str, str]]
) -> Iterator[Message | Row]:
    """Yield a session's rows, messages and files.

    A file that no message has in itself, such as one that an agent has attached, is a row.
    """
    read_stored, inline = reader(backend, owner), set()

    def read(file_id: str) -> str | None:
        inline.add(file_id)
        return read_stored(file_id)

    rows.seek(0)
    yield from ((name, text) for name, text in map(json.loads, rows))
    for message in said:
        yield from with_files([message], for_export, read)
    for file in own_files:
        if file["id"] not in inline and (data := read_stored(file["id"])) is not None:
            yield "files", jsonio.dumps(file | {"data": data})


def _scopes_with_no_session(
    backend: Backend, owner: Owner, wanted: Selection, about: dict[str, str]
) -> Iterator[str]:
    has_session = sa.exists().where(
        sessions.c.tenant == memory.c.tenant,
        sessions.c.scope == memory.c.scope,
        is_listed(wanted.include_responses),
    )
    query = sa.select(memory.c.scope).where(
        owned_by(AllScopes(owner.tenant) if wanted.all_scopes else owner, memory)
    )
    for (scope,) in _in_order(backend, query.where(~has_session).distinct(), memory.c.scope):
        with backend.db.connect() as db:
            fields = fields_of_scope(db, Owner(owner.tenant, scope))
        yield from as_lines(
            Conversation(id="memory", scope=scope, messages=[], **fields), about | {"hidden": True}, ()
        )

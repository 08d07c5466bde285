"""Storing and reading files. A file's id means something only within its tenant and scope."""

import base64
from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

import sqlalchemy as sa

from turnlane.core import jsonio
from turnlane.core.errors import HistoryTampered, NotFound
from turnlane.core.ids import Owner
from turnlane.core.jsonio import Json
from turnlane.core.messages import Message, has_parts
from turnlane.db.pool import call
from turnlane.features.files.objects import objects_of
from turnlane.features.files.tables import files, session_files
from turnlane.features.files.types import File, file_id, plain_media_type, plain_name
from turnlane.queue.backend import Backend
from turnlane.queue.sessions import SessionRow, owned_by
from turnlane.queue.tables import sessions, turns

_BATCH = 100
# What a session's files add to its export, as base64.
EXPORTED_SIZE = (
    sa.select(sa.func.coalesce(sa.func.sum(files.c.size), 0) * 4 // 3)
    .join_from(session_files, files)
    .where(session_files.c.session_pk == sessions.c.pk)
    .scalar_subquery()
)


class Content(NamedTuple):
    file: File
    data: bytes


def keep_file(db: sa.Connection, keeper: SessionRow | Owner, data: bytes, name: str, media_type: str) -> Json:
    """Store a file of a locked session, or an upload. Returns the content part that names it."""
    file = call(
        db,
        "keep_file",
        tenant=keeper.tenant,
        scope=keeper.scope,
        session_pk=keeper.pk if isinstance(keeper, SessionRow) else None,
        data=data,
        filename=plain_name(name),
        media_type=plain_media_type(media_type),
    )
    return {"type": "file", "file": file}


def upload(backend: Backend, owner: Owner, data: bytes, name: str, media_type: str) -> File:
    with backend.db.connect() as db:
        file = keep_file(db, owner, data, name, media_type)["file"]
    return File(id=file.pop("file_id"), **file)


def store_files_of(db: sa.Connection, session: SessionRow, messages: list[Message]) -> list[Message]:
    """The messages as the locked session is to store them. Submitting a turn does this by itself."""
    if not has_parts(messages):
        return messages
    return list(call(db, "store_files_of", session_pk=session.pk, messages=jsonio.dumps(messages)))


def read_file(backend: Backend, owner: Owner, its_id: str) -> Content:
    """Read a file and check its content. Raises Unavailable if it is in a store that does not answer."""
    with backend.db.connect() as db:
        row = db.execute(files.select().where(owned_by(owner, files), files.c.id == its_id)).first()
    if row is None:
        raise NotFound("There is no such file in this scope.", code="file_not_found")
    data = objects_of(backend.settings).get(row.object) if row.data is None else row.data
    # A message's signature covers the id, and through this the content.
    if file_id(data) != its_id:
        raise HistoryTampered(f"The content of {its_id} has been changed outside Turnlane.")
    return Content(File(id=row.id, filename=row.filename, media_type=row.media_type, size=row.size), data)


def attachments_of(backend: Backend, rows: Collection[SessionRow]) -> dict[int, list[Json]]:
    """For an export: the files that agents have sent, by their session's pk."""
    owners = {session.pk: session.key.owner for session in rows}
    with_files = sa.select(session_files.c.session_pk).where(session_files.c.session_pk.in_(owners))
    query = sa.select(turns.c.session_pk, turns.c.id, turns.c.attachments).where(
        turns.c.session_pk.in_(with_files), turns.c.attachments.is_not(None), turns.c.status == "completed"
    )
    with backend.db.connect() as db:
        found = db.execute(query.order_by(turns.c.seq)).all()
    sent = defaultdict(list)
    for pk, turn_id, attached in found:
        for file in attached:
            try:
                data = base64.b64encode(read_file(backend, owners[pk], file["id"]).data).decode()
            except NotFound:
                continue
            sent[pk].append(file | {"turn_id": turn_id, "data": data})
    return sent


def forget_uploads(backend: Backend) -> bool:
    """Delete the uploads that no message has named in time."""
    due = sa.select(files.c.pk).where(files.c.keep_until < sa.func.now()).limit(_BATCH)
    with backend.db.transaction() as db:
        pks = db.scalars(due.with_for_update(skip_locked=True)).all()
        if pks:
            is_used = sa.exists().where(session_files.c.file_pk == files.c.pk)
            db.execute(files.delete().where(files.c.pk.in_(pks), ~is_used))
            db.execute(files.update().where(files.c.pk.in_(pks)).values(keep_until=None))
    return len(pks) == _BATCH

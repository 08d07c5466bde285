"""The lines of a whole export. Each is a conversation, and has all else that its session had in `stored`:

rows          [table, row] pairs. A row is JSON text, so that no tool on the way respells or reorders its values.
part, more    A large session takes several lines, numbered from 0. Only the first has the conversation's other fields.
hidden        No list shows the session. With no rows, the line only brings a scope's memory.
parent        The id of the session that it is a child or a branch of. That one comes before it.
revision      Of the database that the rows are from. A migration that changes what a column means must convert them.
installation  See `installation_id`.
digest        Of the rest of the line. If somebody has edited the messages, the rows must not bring the old text back.
"""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import replace

import sqlalchemy as sa

from turnlane.core import jsonio
from turnlane.core.jsonio import Json
from turnlane.core.messages import Message
from turnlane.core.signing import canonical
from turnlane.transcripts.conversation import Conversation

Row = tuple[str, str]

_LINE_CHARACTERS = 2 * 2**20
# A dump, a clone and a restore to an earlier moment each change one of these.
_INSTALLATION = sa.text("""
    SELECT md5(concat_ws(' ', system_identifier, timeline_id, pg_database.oid))
    FROM pg_control_system(), pg_control_checkpoint(), pg_database WHERE datname = current_database()
""")


def installation_id(db: sa.Connection) -> str:
    return str(db.scalar(_INSTALLATION))


def as_lines(first: Conversation, about: Json, items: Iterable[Message | Row]) -> Iterator[str]:
    """Write one session as lines. `first` has its fields but no messages, which are among the `items`."""
    line, rows, size, part = first, list[Row](), 0, 0
    for item in items:
        added = len(item[1] if isinstance(item, tuple) else jsonio.encode(item))
        if size and size + added > _LINE_CHARACTERS:
            yield _as_text(line, about | {"part": part, "more": True, "rows": rows})
            line, rows, size, part = (
                Conversation(id=first.id, scope=first.scope, messages=[]),
                [],
                0,
                part + 1,
            )
        size += added
        if isinstance(item, tuple):
            rows.append(item)
        else:
            line.messages.append(item)
    yield _as_text(line, about | {"part": part, "more": False, "rows": rows})


def is_as_written(line: Conversation) -> bool:
    stored = {name: value for name, value in line.stored.items() if name != "digest"}
    return bool(stored) and _digest(replace(line, stored=stored)) == line.stored.get("digest")


def _as_text(line: Conversation, stored: Json) -> str:
    line.stored = stored | {"rows": list(map(list, stored["rows"]))}
    line.stored["digest"] = _digest(line)
    return jsonio.dumps(line.to_dict() | {"scope": line.scope}) + "\n"


def _digest(line: Conversation) -> str:
    return hashlib.sha256(canonical(line.to_dict()).encode()).hexdigest()[:32]

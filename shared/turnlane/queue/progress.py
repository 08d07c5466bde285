"""An unfinished turn's tool calls and results. Each save stores only what is new, so a long turn stays linear."""

from collections.abc import Iterable, Sequence

import sqlalchemy as sa

from turnlane.core.messages import Message
from turnlane.db.functions import sql_function
from turnlane.queue.tables import turns

# For a query of turns. `put_together` reads it.
PROGRESS = sql_function.progress_of(turns.c.session_pk, turns.c.seq, type_=sa.JSON)


def count_kept(old: Sequence[Message], new: Sequence[Message]) -> int:
    """How many messages both begin with. A result may come between those that were saved."""
    if new[: len(old)] == old:
        return len(old)
    return next((index for index, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), len(new))


def put_together(rows: Iterable[tuple[int, list[Message]]] | None) -> list[Message]:
    """The list that these saves have built. Each keeps so many of the earlier items, and then adds its own."""
    messages: list[Message] = []
    for kept, added in rows or ():
        messages[kept:] = added
    return messages

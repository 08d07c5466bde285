"""Which other turns of a session hold a copy of one turn's messages."""

from collections import defaultdict

import sqlalchemy as sa

from turnlane.core.messages import Message
from turnlane.core.turn import TurnStatus
from turnlane.queue.tables import turns
from turnlane.queue.turns import TurnRow, find_turns


def related_turns(db: sa.Connection, session_pk: int, turn_id: str) -> list[TurnRow]:
    """The turn, and every turn linked to it, directly or not, by an interrupt, a merge, a retry or an edit."""
    links = (turns.c.id, turns.c.root_id, turns.c.merged_into, turns.c.replaced_by)
    tied = (
        (turns.c.root_id != turns.c.id) | turns.c.merged_into.is_not(None) | turns.c.replaced_by.is_not(None)
    )
    neighbours: dict[str, set[str]] = defaultdict(set)
    for one, *others in db.execute(sa.select(*links).where(turns.c.session_pk == session_pk, tied)):
        for other in filter(None, others):
            neighbours[one].add(other)
            neighbours[other].add(one)
    found, waiting = {turn_id}, [turn_id]
    while waiting:
        new = neighbours[waiting.pop()] - found
        found |= new
        waiting += new
    return find_turns(db, turns.c.session_pk == session_pk, turns.c.id.in_(found))


def messages_of(turn: TurnRow) -> list[Message]:
    """All of a turn's messages, in the order that their ids count them."""
    return [*(turn.options or {}).get("preamble", ()), *turn.input, *(turn.output or ())]


def holds_copy(turn: TurnRow, message: Message) -> bool:
    """Whether the turn has a copy of another turn's message.

    A completed turn that is still in the history holds only messages of its own, even if they are equal.
    """
    return (turn.status != TurnStatus.COMPLETED or bool(turn.replaced_by)) and message in messages_of(turn)

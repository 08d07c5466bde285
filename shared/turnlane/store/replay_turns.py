"""A replay's recorded turns going in, and their results coming out."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from turnlane.core import jsonio
from turnlane.core.jsonio import Json
from turnlane.core.messages import Message
from turnlane.store.replay_tables import replay_conversations, replays
from turnlane.store.replays import ReplayRow

_ADD_CONVERSATIONS = sa.text("""
    INSERT INTO turnlane.replay_conversations
        (replay_pk, position, id, source_pk, client_tools, share_results, status)
    SELECT :replay_pk, c.* FROM json_to_recordset(CAST(:rows AS json)) AS c (
        "position" integer, id text, source_pk bigint, client_tools json, share_results boolean, status text
    )
""")
_ADD_TURNS = sa.text("""
    INSERT INTO turnlane.replay_turns (replay_pk, position, turn, preamble, input, recorded, recorded_tools)
    SELECT :replay_pk, t.* FROM json_to_recordset(CAST(:rows AS json))
        AS t ("position" integer, turn integer, preamble json, input json, recorded json, recorded_tools json)
""")
_RESULTS = sa.text("SELECT * FROM turnlane.replay_results(:replay_pk, :position, :turn, :limit)")


class PlannedTurn(NamedTuple):
    preamble: list[Message]
    input: list[Message]
    recorded: list[Message]
    recorded_tools: list[Json]


class PlannedConversation(NamedTuple):
    id: str
    turns: list[PlannedTurn]
    client_tools: list[Json]
    share_results: bool
    source_pk: int | None


def add_conversations(db: sa.Connection, replay: ReplayRow, planned: Sequence[PlannedConversation]) -> None:
    """Append to a locked draft."""
    conversations, turns = [], []
    for position, conversation in enumerate(planned, replay.conversations + 1):
        status = "waiting" if conversation.turns else "done"
        conversations.append(conversation._asdict() | {"position": position, "status": status, "turns": None})
        for number, turn in enumerate(conversation.turns, 1):
            turns.append(turn._asdict() | {"position": position, "turn": number})
    for statement, rows in ((_ADD_CONVERSATIONS, conversations), (_ADD_TURNS, turns)):
        db.execute(statement, {"replay_pk": replay.pk, "rows": jsonio.dumps(rows)})
    totals = {"conversations": replay.conversations + len(planned), "turns": replay.turns + len(turns)}
    db.execute(replays.update().where(replays.c.pk == replay.pk).values(totals))


def copied_sessions(db: sa.Connection, replay_pk: int, session_pks: Sequence[int]) -> set[int]:
    """Those of the sessions that the replay has a copy of."""
    own = replay_conversations.c
    # Not narrowed by replay, or the planner may read all of the replay for each batch.
    copies = db.execute(sa.select(own.replay_pk, own.source_pk).where(own.source_pk.in_(session_pks)))
    return {copy.source_pk for copy in copies if copy.replay_pk == replay_pk}


def read_results(
    db: sa.Connection, replay_pk: int, after: tuple[int, int], limit: int
) -> Sequence[sa.Row[Any]]:
    """The turns after a (position, turn), in file order."""
    arguments = {"replay_pk": replay_pk, "position": after[0], "turn": after[1], "limit": limit}
    return db.execute(_RESULTS, arguments).all()

"""What of a recorded conversation a replay shows to its agent, and how that is stored."""

from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

import sqlalchemy as sa

from turnlane.config.agents import Agent, ModelAgent
from turnlane.core import jsonio
from turnlane.core.jsonio import Json
from turnlane.core.messages import Message
from turnlane.core.triggers import is_event
from turnlane.features.replays.stored import ReplayRow
from turnlane.features.replays.tables import replay_conversations, replays
from turnlane.transcripts.comparing.results import recorded_tools
from turnlane.transcripts.conversation import SYSTEM_ROLES, Conversation, split_turns

# Sharing gives every queued turn a copy of all the conversation's tool results.
_MAX_SHARED_BYTES = 32 * 2**20


_ADD_CONVERSATIONS = sa.text("""
    INSERT INTO turnlane.replay_conversations
        (replay_pk, position, id, source_pk, client_tools, share_results, status, instructions)
    SELECT :replay_pk, c.* FROM json_to_recordset(CAST(:rows AS json)) AS c (
        "position" integer, id text, source_pk bigint, client_tools json, share_results boolean, status text,
        instructions text
    )
""")
_ADD_TURNS = sa.text("""
    INSERT INTO turnlane.replay_turns (replay_pk, position, turn, preamble, input, recorded, recorded_tools)
    SELECT :replay_pk, t.* FROM json_to_recordset(CAST(:rows AS json))
        AS t ("position" integer, turn integer, preamble json, input json, recorded json, recorded_tools json)
""")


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
    instructions: str | None = None


def plan(
    conversation: Conversation, agent: Agent, mode: str, source_pk: int | None = None
) -> PlannedConversation:
    messages = conversation.messages
    # A stored session's system messages were given beside its agent's instructions, and not in their place.
    if agent.instructions and source_pk is None:
        messages = [
            message for message in messages if message["role"] not in SYSTEM_ROLES or is_event(message)
        ]
    preamble, recorded_turns = split_turns(messages)
    turns = []
    for turn in recorded_turns:
        # An event is not run again. It and what answered it are history, and no part of the reply before it.
        reply = list(takewhile(lambda message: not is_event(message), turn.output))
        turns.append(PlannedTurn(preamble, [turn.input], reply, recorded_tools(turn.output)))
        # In live mode the recorded replies are left out, but instructions given among them still apply.
        preamble = [message for message in reply if mode == "live" and message["role"] in SYSTEM_ROLES]
        preamble += turn.output[len(reply) :]
    result_bytes = sum(len(jsonio.dumps(turn.recorded_tools)) for turn in turns if turn.recorded_tools)
    # An agent that has tools is tried with those, not with the ones its predecessor had.
    offer_tools = isinstance(agent, ModelAgent) and not (agent.tools or agent.mcp)
    return PlannedConversation(
        id=conversation.id,
        turns=turns,
        client_tools=conversation.tools if offer_tools else [],
        share_results=0 < result_bytes * len(turns) <= _MAX_SHARED_BYTES,
        source_pk=source_pk,
        instructions=conversation.instructions,
    )


def store_plans(db: sa.Connection, replay: ReplayRow, planned: Sequence[PlannedConversation]) -> None:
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

"""What of a recorded conversation a replay shows to its agent, and how that is stored."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import sqlalchemy as sa

from turnlane.config.agents import Agent, ModelAgent
from turnlane.core import jsonio
from turnlane.core.jsonio import Json
from turnlane.core.messages import Message
from turnlane.core.triggers import is_event
from turnlane.features.replays.stored import ReplayRow, id_mark
from turnlane.features.replays.stored_turns import StoredSession, turns_of
from turnlane.features.replays.tables import replay_conversations, replays
from turnlane.runtime.state_changes import changes_between
from turnlane.transcripts.comparing.results import recorded_tools
from turnlane.transcripts.conversation import SYSTEM_ROLES, Conversation, split_turns

# A conversation's turns share its tool results only up to this size, since each queued turn gets a copy of them all.
_MAX_SHARED_BYTES = 32 * 2**20


_ADD_CONVERSATIONS = sa.text("""
    INSERT INTO turnlane.replay_conversations
        (replay_pk, position, id, source_pk, client_tools, share_results, status, instructions, given, scenario, doubts)
    SELECT :replay_pk, c.* FROM json_to_recordset(CAST(:rows AS json)) AS c (
        "position" integer, id text, source_pk bigint, client_tools json, share_results boolean, status text,
        instructions text, given json, scenario json, doubts json
    )
""")
_ADD_TURNS = sa.text("""
    INSERT INTO turnlane.replay_turns
        (replay_pk, position, turn, preamble, input, recorded, recorded_tools, given, test, status, error)
    SELECT :replay_pk, t.* FROM json_to_recordset(CAST(:rows AS json)) AS t (
        "position" integer, turn integer, preamble json, input json, recorded json, recorded_tools json,
        given json, test json, status text, error json
    )
""")


class PlannedTurn(NamedTuple):
    """A row of `replay_turns`."""

    preamble: list[Message]
    input: list[Message]
    recorded: list[Message]
    recorded_tools: list[Json]
    given: Json | None = None
    test: Json | None = None
    status: str | None = None
    error: Json | None = None


class PlannedConversation(NamedTuple):
    """A row of `replay_conversations`."""

    id: str
    turns: list[PlannedTurn]
    client_tools: Sequence[Json] = ()
    source_pk: int | None = None
    instructions: str | None = None
    given: Json | None = None
    scenario: Json | None = None
    doubts: Json | None = None


def plan(
    conversation: Conversation, agent: Agent, replay: ReplayRow, source_pk: int | None = None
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
        if replay.skip_unanswered and not turn.is_answered:
            preamble = [*preamble, turn.input, *turn.output]
            continue
        reply = turn.reply
        turns.append(PlannedTurn(preamble, [turn.input], reply, recorded_tools(turn.output)))
        # In live mode the recorded replies are left out, but instructions given among them still apply.
        preamble = [message for message in reply if replay.mode == "live" and message["role"] in SYSTEM_ROLES]
        preamble += turn.output[len(reply) :]
    # An agent that has tools is tried with those, not with the ones its predecessor had.
    offer_tools = isinstance(agent, ModelAgent) and not (agent.tools or agent.mcp)
    return PlannedConversation(
        conversation.id,
        turns,
        conversation.tools if offer_tools else (),
        source_pk,
        conversation.instructions,
    )


def plan_session(
    name: str, session: StoredSession, replay: ReplayRow, agent: Agent, of_agent: str | None
) -> PlannedConversation:
    """Plan the replay of a stored session's turns with the agent `of_agent`.

    By default that is the replay's agent if it had any turns, or else the session's.
    """
    row = session.row
    if session.is_import:
        recording = Conversation(id=name, messages=session.history, instructions=row.instructions)
        return plan(recording, agent, replay, row.pk)._replace(given={"metadata": row.metadata})
    for source in [of_agent] if of_agent else [replay.agent, row.agent]:
        if stored := turns_of(session, source, as_fallen_back=source != replay.agent):
            break
    turns: list[PlannedTurn] = []
    for turn, following in zip(stored, [*stored[1:], None], strict=False):
        options, tools = turn.options | {"id_mark": id_mark(replay)}, turn.tools
        if turns and (changes := changes_between(turn.state_after_last, turn.state_before)):
            options["state_changes"] = changes
        if following:
            tools = tools + recorded_tools(following.history)
            # The client's results name the recorded calls, so those must be in the history.
            if following.input[0]["role"] == "tool":
                options["recorded_output"] = turn.output
        given: Json = {"metadata": turn.metadata, "options": options, "acts": turn.acts}
        given["agent_version"] = turn.agent_version
        turns.append(PlannedTurn(turn.history, turn.input, turn.output, tools, given))
    start = {
        "metadata": row.metadata,
        "state": stored[0].state_before if stored else {},
        # So that it inherits the `tool_rules` that it would as a candidate.
        "past_agents": [source, *(row.past_agents or ())],
    }
    lost = [number for number, turn in enumerate(stored, 1) if turn.answers_other_question]
    doubts = {"question": lost[0]} if lost else None
    return PlannedConversation(name, turns, (), row.pk, row.instructions, start, doubts=doubts)


def store_plans(db: sa.Connection, replay: ReplayRow, planned: Sequence[PlannedConversation]) -> None:
    """Append conversations and their turns to a locked draft."""
    conversations, turns = [], []
    for position, conversation in enumerate(planned, replay.conversations + 1):
        own = conversation.turns
        result_bytes = sum(len(jsonio.dumps(turn.recorded_tools)) for turn in own if turn.recorded_tools)
        has_work = any(turn.status is None for turn in own)
        status = "waiting" if has_work else "planning" if conversation.scenario else "done"
        shares = 0 < result_bytes * len(own) <= _MAX_SHARED_BYTES
        conversations.append(
            conversation._asdict()
            | {"position": position, "status": status, "turns": None, "share_results": shares}
        )
        turns += [(position, number, turn) for number, turn in enumerate(own, 1)]
    db.execute(_ADD_CONVERSATIONS, {"replay_pk": replay.pk, "rows": jsonio.dumps(conversations)})
    store_turns(db, replay.pk, turns)
    total = replay.conversations + len(planned)
    db.execute(replays.update().where(replays.c.pk == replay.pk).values(conversations=total))


def store_turns(db: sa.Connection, replay_pk: int, turns: Iterable[tuple[int, int, PlannedTurn]]) -> None:
    """Store turns, each given with its conversation's position and its own number. The caller has locked the replay."""
    if rows := [turn._asdict() | {"position": position, "turn": number} for position, number, turn in turns]:
        db.execute(_ADD_TURNS, {"replay_pk": replay_pk, "rows": jsonio.dumps(rows)})
        db.execute(replays.update().filter_by(pk=replay_pk).values(turns=replays.c.turns + len(rows)))


def copied_sessions(db: sa.Connection, replay_pk: int, session_pks: Sequence[int]) -> set[int]:
    """Those of the sessions that the replay has a copy of."""
    own = replay_conversations.c
    # Not narrowed by replay, or the planner may read all of the replay for each batch.
    copies = db.execute(sa.select(own.replay_pk, own.source_pk).where(own.source_pk.in_(session_pks)))
    return {copy.source_pk for copy in copies if copy.replay_pk == replay_pk}

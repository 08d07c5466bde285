"""What of a recorded conversation a replay shows to its agent."""

from turnlane.core import jsonio
from turnlane.core.agents import Agent, ModelAgent
from turnlane.store.replay_turns import PlannedConversation, PlannedTurn
from turnlane.transcripts.comparing import recorded_tools
from turnlane.transcripts.conversation import SYSTEM_ROLES, Conversation, split_turns

# Sharing gives every queued turn a copy of all the conversation's tool results.
_MAX_SHARED_BYTES = 32 * 2**20


def plan(
    conversation: Conversation, agent: Agent, mode: str, source_pk: int | None = None
) -> PlannedConversation:
    messages = conversation.messages
    if agent.instructions:
        messages = [message for message in messages if message["role"] not in SYSTEM_ROLES]
    preamble, recorded_turns = split_turns(messages)
    turns = []
    for turn in recorded_turns:
        turns.append(PlannedTurn(preamble, [turn.input], turn.output, recorded_tools(turn.output)))
        # In live mode the recorded replies are left out, but instructions given among them still apply.
        preamble = [message for message in turn.output if mode == "live" and message["role"] in SYSTEM_ROLES]
    result_bytes = sum(len(jsonio.dumps(turn.recorded_tools)) for turn in turns if turn.recorded_tools)
    # An agent that has tools is tried with those, not with the ones its predecessor had.
    offer_tools = isinstance(agent, ModelAgent) and not agent.tools
    return PlannedConversation(
        id=conversation.id,
        turns=turns,
        client_tools=conversation.tools if offer_tools else [],
        share_results=0 < result_bytes * len(turns) <= _MAX_SHARED_BYTES,
        source_pk=source_pk,
    )

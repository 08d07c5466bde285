"""From a claim and its session's history to what the engine is given."""

from collections.abc import Sequence

from turnlane.core.messages import Message
from turnlane.features.approvals.types import Decision
from turnlane.queue.claim import Claim
from turnlane.runtime.attempt import AttemptInput
from turnlane.tracing.spans import Trace


def attempt_input(claim: Claim, history: list[Message], trace: Trace | None) -> AttemptInput:
    options = claim.options
    new = [message for part in claim.inputs for message in part.messages]
    resumed: list[Message] = []
    if preamble := options.get("preamble"):
        history = history + preamble
    elif "resumes" in options:
        inputs, calls = options["resumes"]
        # If a message has been deleted since, the counts are wrong, and the agent gets it all as history.
        if inputs + calls <= len(history) and _are_calls(history[-calls:]):
            first = len(history) - calls - inputs
            history, new, resumed = history[:first], history[first:-calls], history[-calls:]
    added = options.get("added_instructions")
    return AttemptInput(
        id=claim.turn_id,
        root_id=claim.root_id,
        session_id=claim.session_id,
        tenant=claim.tenant,
        scope=claim.scope,
        attempt=claim.attempt,
        input=new,
        history=history,
        state=claim.state,
        metadata=claim.metadata,
        session_metadata=claim.session_metadata,
        owner=claim.owner or "",
        resume=options.get("resume", []),
        instructions=options.get("instructions", claim.instructions) if added is None else claim.instructions,
        added_instructions=added,
        window_state=claim.window_state or None,
        resent=0 if options.get("is_replay") else len(preamble or ()),
        progress=claim.progress,
        resumed=resumed,
        steps=claim.steps,
        hidden_calls=claim.hidden_calls,
        earlier_agents=claim.earlier_agents,
        trigger=claim.trigger,
        decision=Decision(**options["decision"]) if "decision" in options else None,
        paused=claim.paused,
        params=options.get("params", {}),
        client_tools=options.get("client_tools", []),
        is_replay=options.get("is_replay", False),
        recorded_tools=options.get("recorded_tools"),
        trace=trace,
    )


def _are_calls(messages: Sequence[Message]) -> bool:
    return messages[0]["role"] == "assistant" and all(
        each["role"] in ("assistant", "tool") for each in messages
    )

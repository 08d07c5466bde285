"""From a claim and its session's history to what the engine is given."""

from collections.abc import Sequence

from turnlane.core.messages import Message
from turnlane.core.triggers import is_event
from turnlane.features.approvals.types import Decision
from turnlane.features.tasks.types import TaskResult
from turnlane.queue.claim import Claim
from turnlane.runtime.attempt import AttemptInput
from turnlane.runtime.secrets import HIDDEN
from turnlane.runtime.state_changes import merge_changes
from turnlane.tracing.spans import Trace


def attempt_input(claim: Claim, history: list[Message], trace: Trace | None) -> AttemptInput:
    options = claim.options
    new = [message for part in claim.inputs for message in part.messages]
    resumed: list[Message] = []
    if preamble := options.get("preamble"):
        history = history + preamble
    elif "answers" in options:
        history, new, resumed = _split_unanswered(history, options["answers"], claim.trigger != "message")
    elif "resumes" in options:
        inputs, calls = options["resumes"]
        # If a message has been deleted since, the counts are wrong, and the agent gets it all as history.
        if inputs + calls <= len(history) and _are_calls(history[-calls:]):
            first = len(history) - calls - inputs
            history, new, resumed = history[:first], history[first:-calls], history[-calls:]
    state = claim.state
    if changes := options.get("state_changes"):
        merge_changes(state := dict(state), changes)
    added = options.get("added_instructions")
    session = options.get("session") or {
        "instructions": claim.instructions,
        "metadata": claim.session_metadata,
    }
    instructions = session["instructions"]
    return AttemptInput(
        id=claim.turn_id,
        root_id=claim.root_id,
        session_id=claim.session_id,
        tenant=claim.tenant,
        scope=claim.scope,
        attempt=claim.attempt,
        input=new,
        history=history,
        state=state,
        metadata=claim.metadata,
        session_metadata=session["metadata"],
        secrets=dict.fromkeys(options.get("secret_names", ()), HIDDEN),
        owner=claim.owner or "",
        resume=options.get("resume", []),
        instructions=options.get("instructions", instructions) if added is None else instructions,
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
        task=TaskResult(**options["task"]) if "task" in options else None,
        depth=claim.delegation["depth"] if claim.delegation else 0,
        origin_id=claim.delegation["origin_id"] if claim.delegation else None,
        paused=claim.paused,
        params=options.get("params", {}),
        client_tools=options.get("client_tools", []),
        is_replay=options.get("is_replay", False),
        unstored=options.get("unstored", False),
        first_ids=options.get("first_ids", {}),
        id_mark=options.get("id_mark", ""),
        recorded_tools=options.get("recorded_tools"),
        stand_ins=options.get("stand_ins", []),
        trace=trace,
    )


def _split_unanswered(
    history: list[Message], count: int, or_events: bool
) -> tuple[list[Message], list[Message], list[Message]]:
    """The history before its last `count` inputs, those inputs, and the tool calls that the agent had made for them."""
    asked = [
        at for at, each in enumerate(history) if each["role"] == "user" or (or_events and is_event(each))
    ]
    end = len(history)
    while end and (history[end - 1]["role"] == "tool" or history[end - 1].get("tool_calls")):
        end -= 1
    start = end
    while start and history[start - 1]["role"] not in ("assistant", "tool"):
        start -= 1
    if last := [at for at in asked[-count:] if at >= start]:
        return history[: last[0]], history[last[0] : end], history[end:]
    # Something has been said since, such as a reminder, so the agent is given them again.
    return history, [history[at] for at in asked[-count:]], []


def _are_calls(messages: Sequence[Message]) -> bool:
    return messages[0]["role"] == "assistant" and all(
        each["role"] in ("assistant", "tool") for each in messages
    )

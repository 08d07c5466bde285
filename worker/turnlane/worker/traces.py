"""The spans of a worker: a turn's wait and its attempts."""

from functools import partial

from turnlane.core import jsonio
from turnlane.queue.claim import Claim
from turnlane.tracing.genai import as_attribute
from turnlane.tracing.spans import NO_SPAN, Span, is_tracing, start_span
from turnlane.worker.context import WorkerContext


def attempt_span(worker: WorkerContext, claim: Claim) -> Span:
    """Records the wait that this attempt ends, and starts the attempt's own span."""
    if not is_tracing():
        return NO_SPAN
    about = {
        "gen_ai.conversation.id": claim.session_id,
        "turnlane.tenant": claim.tenant,
        "turnlane.scope": claim.scope or None,
        "turnlane.turn.id": claim.turn_id,
        "turnlane.turn.trigger": claim.trigger,
        "turnlane.attempt": claim.attempt,
    }
    waited = about | {"turnlane.waited_for": claim.waited_for}
    wait = start_span("wait", waited, claim.trace, seconds_ago=claim.waited_seconds)
    wait.end()
    if claim.trace is None:
        # No request made this turn, as with a schedule's. Its later attempts and its callback join this trace.
        claim.trace = wait.trace
        trace = jsonio.dumps(claim.trace)
        worker.persist(
            partial(worker.db.call, "begin_trace", session_pk=claim.session_pk, id=claim.turn_id, trace=trace)
        )
    if claim.agent is None:
        return NO_SPAN
    info = worker.info
    about |= {
        "gen_ai.operation.name": "invoke_agent",
        "turnlane.engine": worker.backend.config.agents[claim.agent].engine,
        "gen_ai.agent.name": claim.agent,
        "gen_ai.agent.version": dict(zip(info.agents, info.versions or (), strict=False)).get(claim.agent),
        "turnlane.worker": info.worker,
    }
    span = start_span(f"invoke_agent {claim.agent}", about, claim.trace, links=claim.merged_traces or ())
    if span.wants_text:
        span.set(
            {"gen_ai.input.messages": as_attribute(each for part in claim.inputs for each in part.messages)}
        )
    return span

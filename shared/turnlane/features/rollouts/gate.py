"""Whether a replay shows that a candidate, as it is served now, may have live sessions."""

from turnlane.config.agents import AgentWithTools
from turnlane.core.errors import Conflict
from turnlane.features.replays.results import Results
from turnlane.features.replays.stored import borrows_tools, owner_of_replay
from turnlane.queue.backend import Backend
from turnlane.transcripts.comparing.summary import Summary, shortfall


def check_gate(
    backend: Backend,
    tenant: str,
    replay_id: str,
    agent: str,
    candidate: str,
    served: list[str],
    min_score: float | None,
) -> str:
    """Raise Conflict unless the replay shows that the candidate is fit, and return the version that passed."""
    results = Results(backend, owner_of_replay(backend, tenant, replay_id), replay_id, None)
    replay = results.replay
    if replay.agent != candidate:
        raise _refused(f'The replay ran "{replay.agent}". Replay against "{candidate}".')
    if replay.status != "completed":
        raise _refused(f"The replay is {replay.status}, and has to be completed.")
    if len(served) != 1:
        serving = (
            f"Workers serve the versions {' and '.join(served)}" if served else "No worker tells a version"
        )
        raise _refused(f'{serving} of "{candidate}". Let the deploy finish.')
    totals, ran = Summary(), set()
    for result in results:
        totals.add(result)
        ran.add(result["agent_version"])
    summary = totals.to_dict()
    if not summary["turns"]:
        raise _refused("The replay has no turns.")
    if summary["failed"]:
        count = f"{summary['failed']:,} of the replay's {summary['turns']:,} turns"
        raise _refused(f"{count} failed. The first: {summary['first_error']}")
    if (runs := summary["runs"]) and runs["passed"] < runs["total"]:
        raise _refused(f"Only {runs['passed']:,} of {runs['total']:,} runs of its scenarios passed.")
    original = backend.config.agents[agent]
    has_tools = isinstance(original, AgentWithTools) and (original.tools or original.mcp)
    if has_tools and summary["tool_turns"] and borrows_tools(backend, replay):
        raise _refused(
            f'"{candidate}" has no tools, and was offered the file\'s. Give it those of "{agent}".'
        )
    for version in ran:
        if version != served[0]:
            raise _refused(
                f'The replay ran version {version or "unknown"} of "{candidate}", and workers now serve '
                f"{served[0]}. Replay again."
            )
    if why := shortfall(summary, min_score or 0):
        raise _refused(why)
    return served[0]


def check_still_gated(candidate: str, passed: str, served: list[str]) -> None:
    if others := [version for version in served if version != passed]:
        raise _refused(
            f'Version {passed} of "{candidate}" passed the gate, and workers now serve {others[0]}. '
            "Replay again, and give that replay as the gate."
        )


def _refused(why: str) -> Conflict:
    return Conflict(f"The gate refuses this rollout. {why}", code="gate_failed", param="gate")

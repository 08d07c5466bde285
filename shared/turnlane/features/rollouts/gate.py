"""Whether a replay shows that a candidate, as it is served now, may have live sessions."""

from turnlane.core.errors import Conflict
from turnlane.features.replays.results import Results
from turnlane.features.replays.stored import owner_of_replay
from turnlane.queue.backend import Backend
from turnlane.transcripts.comparing.summary import Summary, floored


def check_gate(
    backend: Backend, tenant: str, replay_id: str, candidate: str, served: list[str], min_score: float | None
) -> str:
    """Returns the version that passed."""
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
        ran.add((result["served_by"], result["agent_version"]))
    summary = totals.to_dict()
    if not summary["turns"]:
        raise _refused("The replay has no turns.")
    if summary["failed"]:
        raise _refused(f"{summary['failed']:,} of the replay's {summary['turns']:,} turns failed.")
    for agent, version in ran:
        if agent not in (candidate, None):
            raise _refused(f'The fallback "{agent}" answered some of the replay\'s turns. Replay again.')
        if version != served[0]:
            raise _refused(
                f'The replay ran version {version or "unknown"} of "{candidate}", and workers now serve '
                f"{served[0]}. Replay again."
            )
    if min_score is not None:
        if unjudged := (summary["verdicts"] or {}).get("unreadable"):
            raise _refused(
                f"The judge gave no verdict on {unjudged:,} of the replay's turns. Retry the replay."
            )
        if summary["score"] is None:
            raise _refused("No turn of the replay has a score.")
        if round(summary["score"], 9) < min_score:
            raise _refused(
                f"The replay scored {floored(summary['score'], 3)}, and min_score is {min_score:g}."
            )
    return served[0]


def check_still_gated(candidate: str, passed: str, served: list[str]) -> None:
    if others := [version for version in served if version != passed]:
        raise _refused(
            f'Version {passed} of "{candidate}" passed the gate, and workers now serve {others[0]}. '
            "Replay again, and give that replay as the gate."
        )


def _refused(why: str) -> Conflict:
    return Conflict(f"The gate refuses this rollout. {why}", code="gate_failed", param="gate")

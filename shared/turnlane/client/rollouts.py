"""The clients' methods for rollouts, feedback and usage."""

from collections.abc import Sequence
from datetime import date
from typing import Literal, TypedDict, Unpack

from turnlane.client.calls import request, segment, turn_path
from turnlane.client.exchange import Plan, Server
from turnlane.client.listings import Listing
from turnlane.features.rollouts.types import Rollout, RolloutSamples
from turnlane.features.turns.types import Turn
from turnlane.features.usage.types import Budget, UsageRow


class Guards(TypedDict, total=False):
    max_failure_rate: float | None
    gate: str | None
    min_score: float | None


def _path(agent: str, rest: str = "") -> str:
    return f"/v1/rollouts/{segment(agent, 'An agent', 'agent')}{rest}"


def start(server: Server, agent: str, *, to: str, percent: float, **guards: Unpack[Guards]) -> Plan[Rollout]:
    """Send `percent` of the agent's sessions to `to`, or change a running rollout."""
    body = {"to": to, "percent": percent, **guards}
    return Rollout.model_validate((yield from request(server, "PUT", _path(agent), json=body)))


def get(server: Server, agent: str) -> Plan[Rollout]:
    """Fetch the agent's latest rollout, with its arms side by side."""
    return Rollout.model_validate((yield from request(server, "GET", _path(agent))))


def stop(server: Server, agent: str) -> Plan[Rollout]:
    """Stop the rollout, so that every session uses the original agent again."""
    return Rollout.model_validate((yield from request(server, "DELETE", _path(agent))))


def samples(server: Server, agent: str) -> Plan[RolloutSamples]:
    """Fetch the figures of the rollout's arms over time."""
    return RolloutSamples.model_validate((yield from request(server, "GET", _path(agent, "/samples"))))


def every() -> Listing[Rollout]:
    """List each agent's latest rollout."""
    return Listing("/v1/rollouts", {}, Rollout.model_validate)


def feedback(
    server: Server, turn: Turn | str, rating: Literal["up", "down"] | None, comment: str | None = None
) -> Plan[Turn]:
    """Rate a turn that has ended. None withdraws its feedback."""
    method, body = ("DELETE", None) if rating is None else ("PUT", {"rating": rating, "comment": comment})
    return Turn.model_validate((yield from request(server, method, turn_path(turn, "/feedback"), json=body)))


def usage(
    group_by: str | Sequence[str] = (), *, since: date | str | None = None, until: date | str | None = None
) -> Listing[UsageRow]:
    """List turns, tokens and cost: of this client's scope if it has one, or else of the whole tenant."""
    times = {"since": since, "until": until}
    params = {name: time.isoformat() if isinstance(time, date) else time for name, time in times.items()}
    params["group_by"] = group_by if isinstance(group_by, str) else ",".join(group_by)
    return Listing("/v1/usage", params, UsageRow.model_validate)


def budget(server: Server) -> Plan[Budget]:
    """Fetch the tenant's monthly budget, and what it has spent this month."""
    return Budget.model_validate((yield from request(server, "GET", "/v1/usage/budget")))

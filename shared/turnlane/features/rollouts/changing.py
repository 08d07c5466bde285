"""Starting, changing and stopping a rollout."""

from typing import Any, Literal

import sqlalchemy as sa

from turnlane.core.errors import Conflict, InvalidRequest
from turnlane.core.jsonio import Json
from turnlane.db.columns import NOW
from turnlane.features.rollouts.gate import check_gate, check_still_gated
from turnlane.features.rollouts.reading import read_rollout
from turnlane.features.rollouts.tables import rollouts
from turnlane.features.rollouts.types import Rollout
from turnlane.queue.backend import Backend
from turnlane.queue.workers import served_versions

Standing = Literal["none", "running", "stopped"]
_GUARDS = ("max_failure_rate", "gate", "gate_version", "min_score")


def put_rollout(
    backend: Backend,
    tenant: str,
    agent: str,
    to: str,
    percent: float,
    guards: Json,
    only_if: Standing | None = None,
) -> Rollout:
    """Start a rollout, or change the one that is running.

    A running rollout to the same candidate keeps its figures, and those of its guards that are not given. One that
    stopped itself keeps those guards too: whoever raises it may not know that it has stopped.
    """
    backend.config.agent_for(tenant, agent)
    backend.config.agent_for(tenant, to, "to")
    if to == agent:
        raise InvalidRequest("to should be another agent. Copy this one under a new name.", param="to")
    if guards.get("min_score") is not None and not guards.get("gate"):
        raise InvalidRequest("min_score is the score that gate must reach. Give gate too.", param="min_score")
    its_own = (rollouts.c.tenant == tenant) & (rollouts.c.agent == agent)
    same = its_own & (rollouts.c.candidate == to) & rollouts.c.stop_reason.is_distinct_from("requested")
    with backend.db.connect() as db:
        served = served_versions(db)
        if guards.get("gate"):
            guards = {"min_score": db.scalar(sa.select(rollouts.c.min_score).where(same))} | guards
    values = guards | {"percent": percent}
    if "gate" in guards:
        gate, min_score = guards["gate"], guards.get("min_score")
        passed = gate and check_gate(backend, tenant, gate, agent, to, served.get(to, []), min_score)
        values |= {"gate_version": passed, "min_score": min_score}
    else:
        values.pop("min_score", None)

    with backend.db.transaction() as db:
        # An agent's first rollout has no row yet, so two requests need something else to lock.
        db.execute(
            sa.select(sa.func.pg_advisory_xact_lock(sa.func.hashtext(tenant), sa.func.hashtext(agent)))
        )
        if only_if:
            present = rollouts.select().where(its_own).with_for_update(key_share=True)
            _check_standing(db.execute(present).first(), only_if, to)
        earlier = db.execute(rollouts.select().where(same).with_for_update(key_share=True)).first()
        running = earlier if earlier and not earlier.stopped_at else None
        if earlier:
            values = {name: getattr(earlier, name) for name in _GUARDS} | values
        # Taking sessions away from a candidate is never refused.
        if percent > (running.percent if running else 0):
            if served and to not in served:
                message = f'No worker has the agent "{to}". Restart the workers with the new agents file.'
                raise Conflict(message, code="agent_not_served", param="to")
            if earlier and earlier.gate and "gate" not in guards:
                check_still_gated(to, earlier.gate_version, served.get(to, []))
        if running:
            db.execute(rollouts.update().where(its_own).values(updated_at=NOW, **values))
        else:
            db.execute(rollouts.delete().where(its_own))
            db.execute(rollouts.insert().values(tenant=tenant, agent=agent, candidate=to, **values))
    return _changed(backend, tenant, agent)


def _check_standing(row: sa.Row[Any] | None, wanted: Standing, to: str) -> None:
    """Refuse the request unless the rollout stands as the caller believes.

    Whoever filled in a form may not know what has happened since it was opened.
    """
    if row is None:
        if wanted != "none":
            raise Conflict("This agent has no rollout.", code="rollout_changed", param="only_if")
    elif row.stopped_at and wanted != "stopped":
        message = f'The rollout of "{row.agent}" to "{row.candidate}" has stopped. {row.stop_message}'
        raise Conflict(message, code="rollout_changed", param="only_if")
    elif not row.stopped_at and (wanted != "running" or row.candidate != to):
        share = f"{row.percent:g}% of its sessions"
        message = f'"{row.agent}" has a rollout running, which sends {share} to "{row.candidate}".'
        raise Conflict(message, code="rollout_changed", param="only_if")


def stop_rollout(backend: Backend, tenant: str, agent: str) -> Rollout:
    """Stop a rollout. Its figures stay until the agent's next rollout starts."""
    running = rollouts.update().filter_by(tenant=tenant, agent=agent, stopped_at=None)
    with backend.db.connect() as db:
        db.execute(
            running.values(stopped_at=NOW, stop_reason="requested", stop_message="It was stopped on request.")
        )
    return _changed(backend, tenant, agent)


def watch_rollouts(backend: Backend) -> None:
    """Stop the rollouts that are failing, and take waiting turns back from a candidate that their session has left."""
    backend.db.call("roll_up_arms")
    backend.db.call("watch_rollouts")


def _changed(backend: Backend, tenant: str, agent: str) -> Rollout:
    backend.db.call("return_waiting_turns", tenant=tenant)
    return read_rollout(backend, tenant, agent)

"""Routes that say what the installation offers and how it is doing."""

from datetime import timedelta

from flask import Response
from pydantic import Field

from turnlane.api.audit import NO_TEXT, not_audited
from turnlane.api.caller import caller, require_operator
from turnlane.api.inputs import Routes
from turnlane.api.requests import AcrossScopes, Query
from turnlane.api.responses import json_response
from turnlane.api.shapes import list_of
from turnlane.api.state import state
from turnlane.core.pages import as_list
from turnlane.features.status import reading, shapes
from turnlane.queue.workers import served_versions

routes = Routes("status", __name__, url_prefix="/v1")


class Period(Query):
    minutes: int = Field(default=60, ge=1, le=1440)


class StatusQuery(AcrossScopes, Query):
    pass


@routes.get("/agents")
@routes.returns(list_of(shapes.Agent))
@not_audited(NO_TEXT)
def list_agents() -> Response:
    """List the agents that this key may use."""
    config = state().backend.config
    with state().backend.db.connect() as db:
        versions = served_versions(db)
    agents = [
        {"id": name, "object": "agent", "engine": agent.engine, "default": name == config.default_agent}
        | {"versions": versions.get(name, [])}
        for name, agent in config.agents_of(caller().owner.tenant).items()
    ]
    return json_response(as_list(agents))


@routes.get("/status")
@routes.query(StatusQuery)
@routes.returns(shapes.Status)
@not_audited(NO_TEXT)
def get_status(query: StatusQuery) -> Response:
    """Read the backlog. An operator key also gets the workers, their shards and the periodic tasks."""
    owner, operator = query.scopes(caller().owner), caller().operator
    with state().backend.db.connect() as db:
        found = reading.installation_status(db) if operator else {"backlog": reading.backlog(db, owner)}
    return json_response({"tenant": owner.tenant, "operator": operator, "role": caller().role.value, **found})


@routes.get("/status/samples")
@routes.query(Period)
@routes.returns(shapes.Samples)
@not_audited(NO_TEXT)
def list_samples(query: Period) -> Response:
    """Read recent throughput, backlog and latency. Needs an operator key."""
    require_operator()
    with state().backend.db.connect() as db:
        samples = reading.recent_samples(db, timedelta(minutes=query.minutes))
    return json_response({"seconds_per_sample": 10, "data": samples})

"""Liveness, readiness and Prometheus metrics."""

from flask import Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from turnlane.api.caller import require_operator
from turnlane.api.inputs import Routes
from turnlane.api.responses import json_response
from turnlane.api.state import state
from turnlane.core.errors import ConfigError, Unavailable
from turnlane.features.streams.watching import Watcher
from turnlane.web.metrics import Metrics

routes = Routes("health", __name__)


@routes.get("/healthz")
def health() -> Response:
    """200 while this process is serving. Asks no other server."""
    return json_response({"status": "ok"})


@routes.get("/readyz")
def readiness() -> Response:
    """200 once turns can be accepted, which needs a PostgreSQL that takes writes, but not Redis or a worker."""
    if state().one(Watcher).closing:
        raise Unavailable("This web process is stopping.", code="stopping")
    try:
        state().backend.db.check_usable()
    except ConfigError as error:
        raise Unavailable(error.message, code="not_migrated") from None
    state().backend.db.check_writable()
    return json_response({"status": "ok", "redis": state().one(Watcher).redis_takes_writes()})


@routes.get("/metrics")
@routes.sends("text/plain")
def metrics() -> Response:
    """Metrics of the whole installation, the same from every web process. Needs an operator key."""
    require_operator()
    return Response(generate_latest(Metrics(state().backend)), content_type=CONTENT_TYPE_LATEST)

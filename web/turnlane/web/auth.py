"""Who is asking. Every route under /v1 is checked here, before it can forget to."""

from typing import NamedTuple

from flask import g, request

from turnlane.core.errors import Forbidden, Unauthorized
from turnlane.core.ids import Owner, check_name
from turnlane.web.routing import percent_decode
from turnlane.web.state import state


class Caller(NamedTuple):
    owner: Owner
    operator: bool


def authenticate() -> None:
    environ = request.environ
    if not environ["PATH_INFO"].startswith(("/v1/", "/metrics")):
        return
    scheme, _, key = environ.get("HTTP_AUTHORIZATION", "").partition(" ")
    if scheme.lower() != "bearer" or not key.strip():
        raise Unauthorized(
            "Send an API key, as the header `Authorization: Bearer KEY`.", code="missing_api_key"
        )
    found = state().keys.check(key.strip())
    scope = environ.get("HTTP_TURNLANE_SCOPE", "")
    if scope:
        scope = check_name(percent_decode(scope.encode("latin-1")), "A scope", "Turnlane-Scope")
    g.caller = Caller(Owner(found.tenant, scope), found.operator)


def caller() -> Caller:
    found: Caller = g.caller
    return found


def require_operator() -> None:
    if not caller().operator:
        raise Forbidden("This needs an operator key. `turnlane keys create --operator` makes one.")

"""Whose API key a request carries. Every route is checked by it, unless it is listed here as open."""

from functools import partial
from typing import NamedTuple

from flask import g, request

from turnlane.core.errors import Forbidden, Unauthorized
from turnlane.core.ids import Owner, check_name
from turnlane.features.access import hash_key
from turnlane.web.requester import admit_as
from turnlane.web.routing import percent_decode
from turnlane.web.state import state


class Caller(NamedTuple):
    owner: Owner
    operator: bool
    key_id: str


def is_open(endpoint: str) -> bool:
    return endpoint in ("health.health", "health.readiness", "openapi.spec") or endpoint.startswith(
        "console."
    )


def bearer() -> str:
    """The credential in the Authorization header, or "" if there is none."""
    scheme, _, credential = request.environ.get("HTTP_AUTHORIZATION", "").partition(" ")
    return str(credential.strip()) if scheme.lower() == "bearer" else ""


def authenticate(key: str) -> None:
    if not key:
        raise Unauthorized(
            "Send an API key, as the header `Authorization: Bearer KEY`.", code="missing_api_key"
        )
    check = partial(state().keys.check_hash, hash_key(key))
    found = check()
    scope = request.environ.get("HTTP_TURNLANE_SCOPE", "")
    if scope:
        scope = check_name(percent_decode(scope.encode("latin-1")), "A scope", "Turnlane-Scope")
    g.caller = Caller(Owner(found.tenant, scope), found.operator, found.id)
    admit_as(found.tenant, check)


def caller() -> Caller:
    found: Caller = g.caller
    return found


def require_operator() -> None:
    if not caller().operator:
        raise Forbidden("This needs an operator key. `turnlane keys create --operator` makes one.")

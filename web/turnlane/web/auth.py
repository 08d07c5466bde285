"""Whose API key a request carries, and whether its role is sufficient.

Only the routes listed here as open need none.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeVar

from flask import current_app, g, request

from turnlane.core.errors import Forbidden, Unauthorized
from turnlane.core.ids import Owner, check_name
from turnlane.features.access import Role, hash_key
from turnlane.web.requester import admit_as
from turnlane.web.routing import percent_decode
from turnlane.web.state import state

View = TypeVar("View", bound=Callable[..., Any])


class Caller(NamedTuple):
    owner: Owner
    operator: bool
    key_id: str
    role: Role


def is_open(endpoint: str) -> bool:
    return endpoint in ("health.health", "health.readiness", "openapi.spec") or endpoint.startswith(
        "console."
    )


def needs(role: Role) -> Callable[[View], View]:
    """Sets the least role for a route. Without it a GET needs `read`, and any other method needs `full`."""

    def mark(view: View) -> View:
        vars(view)["role"] = role
        return view

    return mark


def role_needed(view: Callable[..., Any], method: str) -> Role:
    marked: Role | None = vars(view).get("role")
    return marked or (Role.READ if method in ("GET", "HEAD", "OPTIONS") else Role.FULL)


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
    if found.role is not Role.FULL and request.endpoint:
        found.role.require(role_needed(current_app.view_functions[request.endpoint], request.method))
    scope = request.environ.get("HTTP_TURNLANE_SCOPE", "")
    if scope:
        scope = check_name(percent_decode(scope.encode("latin-1")), "A scope", "Turnlane-Scope")
    g.caller = Caller(Owner(found.tenant, scope), found.operator, found.id, found.role)
    admit_as(found.tenant, check)


def caller() -> Caller:
    found: Caller = g.caller
    return found


def require_operator() -> None:
    if not caller().operator:
        raise Forbidden("This needs an operator key. `turnlane keys create --operator` makes one.")

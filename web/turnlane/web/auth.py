"""Whose API key a request carries. Every route under /v1 is checked by it, before it can forget to."""

from typing import NamedTuple

from flask import g, request

from turnlane.core.errors import Forbidden, Unauthorized
from turnlane.core.ids import Owner, check_name
from turnlane.web.routing import percent_decode
from turnlane.web.state import state


class Caller(NamedTuple):
    owner: Owner
    operator: bool


def is_protected(path: str) -> bool:
    return path.startswith(("/v1/", "/metrics"))


def bearer() -> str:
    """The credential in the Authorization header, or "" if there is none."""
    scheme, _, credential = request.environ.get("HTTP_AUTHORIZATION", "").partition(" ")
    return str(credential.strip()) if scheme.lower() == "bearer" else ""


def authenticate(key: str) -> None:
    if not key:
        raise Unauthorized(
            "Send an API key, as the header `Authorization: Bearer KEY`.", code="missing_api_key"
        )
    found = state().keys.check(key)
    scope = request.environ.get("HTTP_TURNLANE_SCOPE", "")
    if scope:
        scope = check_name(percent_decode(scope.encode("latin-1")), "A scope", "Turnlane-Scope")
    g.caller = Caller(Owner(found.tenant, scope), found.operator)


def caller() -> Caller:
    found: Caller = g.caller
    return found


def require_operator() -> None:
    if not caller().operator:
        raise Forbidden("This needs an operator key. `turnlane keys create --operator` makes one.")

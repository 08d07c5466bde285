"""Whose API key a request carries, and whether its role is sufficient.

Only the routes listed here as open need none.
"""

from functools import partial

from flask import current_app, g, request

from turnlane.api.caller import Caller, role_needed
from turnlane.api.connection import admit_as
from turnlane.api.state import state
from turnlane.core.errors import Unauthorized
from turnlane.core.ids import Owner, check_name
from turnlane.core.roles import Role
from turnlane.features.access.keys import KeyChecker, hash_key
from turnlane.web.routing import percent_decode


def is_open(endpoint: str) -> bool:
    return endpoint in (
        "health.health",
        "health.readiness",
        "openapi.spec",
        "channels.webhook",
    ) or endpoint.startswith(("console.", "console_door."))


def authenticate(key: str) -> None:
    if not key:
        raise Unauthorized(
            "Send an API key, as the header `Authorization: Bearer KEY`.", code="missing_api_key"
        )
    check = partial(state().one(KeyChecker).check_hash, hash_key(key))
    found = check()
    if found.role is not Role.FULL and request.endpoint:
        found.role.require(role_needed(current_app.view_functions[request.endpoint], request.method))
    scope = request.environ.get("HTTP_TURNLANE_SCOPE", "")
    if scope:
        scope = check_name(percent_decode(scope.encode("latin-1")), "A scope", "Turnlane-Scope")
    g.caller = Caller(Owner(found.tenant, scope), found.operator, found.id, found.role)
    admit_as(found.tenant, check)

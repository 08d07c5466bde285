"""Who is calling, and the role that a route needs."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from flask import g, request

from turnlane.core.errors import Forbidden
from turnlane.core.ids import Owner
from turnlane.core.roles import Role

View = TypeVar("View", bound=Callable[..., Any])


class Caller(NamedTuple):
    owner: Owner
    operator: bool
    key_id: str
    role: Role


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


def caller() -> Caller:
    found: Caller = g.caller
    return found


def require_operator() -> None:
    if not caller().operator:
        raise Forbidden("This needs an operator key. `turnlane keys create --operator` makes one.")

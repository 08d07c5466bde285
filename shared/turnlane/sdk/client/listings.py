"""The clients' methods that page through a list."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Generic

from turnlane.core.jsonio import Json
from turnlane.core.session import MessageRow, Session
from turnlane.core.step import Step
from turnlane.core.turn import Turn
from turnlane.sdk.client.calls import request, session_path, turn_path
from turnlane.sdk.client.exchange import Plan, Server, T


@dataclass
class Listing(Generic[T]):
    path: str
    params: Json
    read: Callable[[Any], T]
    has_more: bool = True
    _held_back: list[T] = field(default_factory=list)

    def next_page(self, server: Server) -> Plan[list[T]]:
        page = yield from request(server, "GET", self.path, params={"limit": 200, **self.params})
        self.has_more, self.params["after"] = page["has_more"], page["last_id"]
        items = self._held_back + [self.read(item) for item in page["data"]]
        # The last item is the next page's cursor. A caller that deletes as it reads must not get it yet.
        self._held_back = [items.pop()] if self.has_more else []
        return items


def paginate(path: str, *, params: Mapping[str, Any] | None = None) -> Listing[Json]:
    """Every item of any list route, fetched a page at a time."""
    return Listing(path, dict(params or {}), dict)


def sessions(**filters: object) -> Listing[Session]:
    """Every session in this scope. `filters` are query parameters of `GET /v1/sessions`."""
    return Listing("/v1/sessions", filters, Session.model_validate)


def messages(session_id: str, *, after: str | None = None) -> Listing[MessageRow]:
    """The session's history, oldest first."""
    return Listing(session_path(session_id, "/messages"), {"after": after}, MessageRow.model_validate)


def turns(session_id: str, *, after: str | None = None) -> Listing[Turn]:
    """The session's turns, oldest first."""
    return Listing(session_path(session_id, "/turns"), {"after": after}, Turn.model_validate)


def steps(turn: Turn | str) -> Listing[Step]:
    """The model calls, tool calls and steps of all the turn's attempts, oldest first."""
    return Listing(turn_path(turn, "/steps"), {}, Step.model_validate)

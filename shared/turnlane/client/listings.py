"""The clients' methods that page through a list."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Generic

from turnlane.client.calls import request, session_path, turn_path
from turnlane.client.exchange import Plan, Server, T
from turnlane.core.jsonio import Json
from turnlane.features.sessions.types import FoundSession, MessageRow, Scope, Session
from turnlane.features.turns.types import Step, Turn


@dataclass
class Listing(Generic[T]):
    path: str
    params: Json
    read: Callable[[Any], T]
    has_more: bool = True

    def next_page(self, server: Server) -> Plan[list[T]]:
        page = yield from request(server, "GET", self.path, params={"limit": 200, **self.params})
        # The lists of OpenAI's protocol have no next_cursor.
        self.has_more, self.params["after"] = page["has_more"], page.get("next_cursor") or page["last_id"]
        return [self.read(item) for item in page["data"]]


def paginate(path: str, *, params: Mapping[str, Any] | None = None) -> Listing[Json]:
    """List every item of any list route, fetching a page at a time."""
    return Listing(path, dict(params or {}), dict)


def sessions(**filters: object) -> Listing[Session]:
    """List the sessions of this scope. `filters` are parameters of `GET /v1/sessions`, such as `all_scopes`."""
    return Listing("/v1/sessions", filters, Session.model_validate)


def search(q: str, **filters: object) -> Listing[FoundSession]:
    """Find the sessions in which one message holds these words. Each comes with its `matches`."""
    return Listing("/v1/sessions", {"q": q, **filters}, FoundSession.model_validate)


def scopes(*, prefix: str | None = None) -> Listing[Scope]:
    """List the tenant's scopes that hold a session or a memory, by name."""
    return Listing("/v1/scopes", {"prefix": prefix}, Scope.model_validate)


def messages(session_id: str, *, after: str | None = None) -> Listing[MessageRow]:
    """List the session's history, oldest first."""
    return Listing(session_path(session_id, "/messages"), {"after": after}, MessageRow.model_validate)


def turns(session_id: str, *, after: str | None = None) -> Listing[Turn]:
    """List the session's turns, oldest first."""
    return Listing(session_path(session_id, "/turns"), {"after": after}, Turn.model_validate)


def steps(turn: Turn | str) -> Listing[Step]:
    """List the model calls, tool calls and steps of all the turn's attempts, oldest first."""
    return Listing(turn_path(turn, "/steps"), {}, Step.model_validate)

"""The clients' methods for the inbox."""

from turnlane.client.calls import locate, request
from turnlane.client.exchange import Plan, Server
from turnlane.client.listings import Listing
from turnlane.core.jsonio import Json
from turnlane.features.inbox.types import InboxItem


def every(
    *,
    kind: str | None = None,
    session_id: str | None = None,
    assignee: str | None = None,
    unassigned: bool = False,
    dismissed: bool = False,
    all_scopes: bool = False,
) -> Listing[InboxItem]:
    """List all that waits for a person, in this scope or in all the tenant's, the longest wait first."""
    flags = {"unassigned": unassigned, "dismissed": dismissed, "all_scopes": all_scopes}
    wanted = {"kind": kind, "session_id": session_id, "assignee": assignee}
    return Listing(
        "/v1/inbox", wanted | {name: "true" for name, on in flags.items() if on}, InboxItem.model_validate
    )


def get(server: Server, item: InboxItem | str) -> Plan[InboxItem]:
    """Fetch the item as it is now. Raises `NotFound` once its cause has been dealt with."""
    return _send(server, "GET", item)


def assign(
    server: Server, item: InboxItem | str, assignee: str | None, *, unless_assigned: bool = False
) -> Plan[InboxItem]:
    """Give the item to somebody, or to nobody. With `unless_assigned`, raises `Conflict` if another has it."""
    return _send(server, "PATCH", item, {"assignee": assignee, "unless_assigned": unless_assigned})


def dismiss(server: Server, item: InboxItem | str, dismissed: bool = True) -> Plan[InboxItem]:
    """Take the item off the list, or with False put it back. Its cause does not change."""
    return _send(server, "PATCH", item, {"dismissed": dismissed})


def _send(server: Server, method: str, item: InboxItem | str, body: Json | None = None) -> Plan[InboxItem]:
    server, path = locate(server, "/v1/inbox", item, InboxItem, "An item id", "item_id")
    return InboxItem.model_validate((yield from request(server, method, path, json=body)))

"""Calls that send a conversation file."""

from collections.abc import Mapping

from turnlane.client.exchange import Plan, Server, exchange
from turnlane.core.jsonio import Json


def preview_file(
    server: Server,
    data: bytes,
    *,
    skip_bad: bool = False,
    encoding: str = "utf-8",
    id_field: str = "",
    messages_field: str = "",
    role_field: str = "",
    content_field: str = "",
    order_field: str = "",
    ignore_field: str = "",
    roles: Mapping[str, str] | None = None,
) -> Plan[Json]:
    """Show how the server reads a conversation file: its counts, its first conversation, and what is left out."""
    form = {
        "skip_bad": str(skip_bad),
        "encoding": encoding,
        "id_field": id_field,
        "messages_field": messages_field,
        "role_field": role_field,
        "content_field": content_field,
        "order_field": order_field,
        "ignore_field": ignore_field,
        "roles": ",".join(f"{name}={role}" for name, role in (roles or {}).items()),
    }
    request = server.upload("/v1/replays/preview", ("The file", data), **form)
    preview: Json = yield from exchange(server, request)
    return preview

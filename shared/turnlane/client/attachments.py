"""The clients' methods for files and channels."""

from turnlane.client.calls import segment
from turnlane.client.exchange import Plan, Server, exchange
from turnlane.client.listings import Listing
from turnlane.features.channels.types import ChannelHealth
from turnlane.features.files.types import File


def upload(server: Server, data: bytes, name: str, media_type: str) -> Plan[File]:
    """Store a file in this scope. A message names it with the result's `part`."""
    request = server.upload("/v1/files", (name, data, media_type))
    return File.model_validate((yield from exchange(server, request)))


def content(server: Server, file: File | str) -> Plan[bytes]:
    """Download a file's data."""
    path = f"/v1/files/{segment(file.id if isinstance(file, File) else file, 'A file id', 'file_id')}"
    return bytes((yield from exchange(server, server.request("GET", path), as_json=False)))


def channels() -> Listing[ChannelHealth]:
    """List the tenant's channels, with their health."""
    return Listing("/v1/channels", {}, ChannelHealth.model_validate)

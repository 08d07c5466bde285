"""Routes for the scope's memory."""

from typing import Any

from flask import Response

from turnlane.api.audit import audited, audited_read
from turnlane.api.caller import caller
from turnlane.api.inputs import Routes
from turnlane.api.requests import Page
from turnlane.api.responses import json_response
from turnlane.api.shapes import Deleted, list_of
from turnlane.api.state import state
from turnlane.core.validation import ClosedModel
from turnlane.features.memory import stored
from turnlane.features.memory.types import MemoryEntry

routes = Routes("memory", __name__, url_prefix="/v1")


class MemoryValue(ClosedModel):
    value: Any


@routes.get("/memory")
@routes.query(Page)
@routes.returns(list_of(MemoryEntry))
@audited_read("memory.read")
def list_memory(query: Page) -> Response:
    """List the memory of this scope, by key."""
    return json_response(stored.list_entries(state().backend, caller().owner, query.page))


@routes.get("/memory/<key>")
@routes.returns(MemoryEntry)
@audited_read("memory.read")
def get_memory(key: str) -> Response:
    """Read one key."""
    return json_response(stored.get_entry(state().backend, caller().owner, key))


@routes.put("/memory/<key>")
@routes.body(MemoryValue)
@routes.returns(MemoryEntry)
@audited("memory.set")
def put_memory(key: str, body: MemoryValue) -> Response:
    """Set one key to any JSON value."""
    return json_response(stored.put_entry(state().backend, caller().owner, key, body.value))


@routes.delete("/memory/<key>")
@routes.returns(Deleted)
@audited("memory.deleted")
def delete_memory(key: str) -> Response:
    """Remove one key."""
    stored.delete_entry(state().backend, caller().owner, key)
    return json_response({"id": key, "object": "memory", "deleted": True})

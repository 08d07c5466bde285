"""Routes that import and export whole sessions."""

from flask import Response

from turnlane.api.caller import caller
from turnlane.api.inputs import Routes
from turnlane.api.responses import json_response
from turnlane.api.shapes import list_of
from turnlane.api.state import state
from turnlane.core.jsonio import Json
from turnlane.core.pages import as_list
from turnlane.features.sessions import transfer_shapes as shapes
from turnlane.features.sessions.exporting import export_page
from turnlane.features.sessions.importing import import_conversation
from turnlane.transcripts.conversation import check_one_memory

routes = Routes("transfer", __name__, url_prefix="/v1")


@routes.post("/import")
@routes.body(shapes.Import)
@routes.returns(list_of(shapes.ImportOutcome, "Import"))
def import_conversations(body: shapes.Import) -> Response:
    """Store conversations as sessions of this scope. Safe to repeat: nothing stored is replaced."""
    backend, owner = state().backend, caller().owner
    if body.agent is not None:
        backend.config.agent_for(owner.tenant, body.agent)
    conversations = shapes.read_conversations(body.conversations)
    check_one_memory(conversations)
    outcomes = [import_conversation(backend, owner, item, body.agent) for item in conversations]
    return json_response(as_list(outcomes))


@routes.get("/export")
@routes.query(shapes.ExportPage)
@routes.returns(list_of(Json, "Export"))
def export_sessions(query: shapes.ExportPage) -> Response:
    """List the sessions of this scope or of all, by scope and id, each with its messages, state and metadata."""
    page = export_page(state().backend, caller().owner, query.selection, query.after, query.limit)
    return json_response(page)

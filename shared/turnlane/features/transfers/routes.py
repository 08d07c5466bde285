"""Routes that import and export whole sessions."""

import io
import sys
from collections.abc import Iterable, Iterator
from typing import cast

from flask import Response, request

from turnlane.api.audit import audited_read, entry_for, not_audited
from turnlane.api.caller import caller
from turnlane.api.connection import downloaded
from turnlane.api.inputs import Routes
from turnlane.api.responses import json_response
from turnlane.api.shapes import list_of
from turnlane.api.state import state
from turnlane.core import jsonio
from turnlane.core.errors import InvalidRequest, TurnlaneError
from turnlane.core.jsonio import Json
from turnlane.core.pages import as_list
from turnlane.db.auditing import auditing
from turnlane.features.transfers import shapes
from turnlane.features.transfers.exporting import export_page
from turnlane.features.transfers.importing import import_conversation
from turnlane.features.transfers.receiving import gathered
from turnlane.features.transfers.writing import export_lines
from turnlane.transcripts.conversation import MAX_LINE_BYTES, Conversation, check_one_memory

routes = Routes("transfer", __name__, url_prefix="/v1")


_JSONL = "application/x-ndjson"
_EACH_SESSION = "Each session that it changes has an entry."


@routes.post("/import")
@routes.body(shapes.Import)
@routes.returns(list_of(shapes.ImportOutcome, "Import"))
@not_audited(_EACH_SESSION)
def import_conversations(body: shapes.Import) -> Response:
    """Store conversations as sessions of this scope. Safe to repeat: nothing stored is replaced."""
    conversations = shapes.read_conversations(body.conversations)
    check_one_memory(conversations)
    return _import(conversations, body)


@routes.post("/import/lines")
@routes.query(shapes.ImportQuery)
@routes.returns(list_of(shapes.ImportOutcome, "Import"))
@not_audited(_EACH_SESSION)
def import_lines(query: shapes.ImportQuery) -> Response:
    """The same for a body of JSONL, of any size, such as /v1/export/lines gives."""
    return _import(shapes.each_conversation(_records()), query)


def _records() -> Iterator[object]:
    request.max_content_length = sys.maxsize
    body = io.BufferedReader(cast(io.RawIOBase, request.stream), 2**16)
    for number, line in enumerate(iter(lambda: body.readline(MAX_LINE_BYTES), b""), 1):
        if len(line) == MAX_LINE_BYTES:
            raise InvalidRequest(f"Line {number} is over the limit of {MAX_LINE_BYTES >> 20} MiB.")
        if line.strip():
            yield jsonio.parse(line, f"Line {number}")


def _import(lines: Iterable[Conversation], settings: shapes.ImportSettings) -> Response:
    backend, owner = state().backend, caller().owner
    if settings.agent is not None:
        backend.config.agent_for(owner.tenant, settings.agent)
    outcomes, with_memory, refused = [], dict[str, Conversation](), set[str]()
    for received in gathered(lines):
        if (conversation := received.conversation).memory:
            with_memory[conversation.scope] = conversation
            check_one_memory(with_memory.values())
        with auditing(entry_for("session.imported", session_id=conversation.id)):
            outcome = import_conversation(backend, owner, received, settings.agent, settings.pending, refused)
        outcomes.append(outcome)
        (refused.add if outcome["error"] else refused.discard)(conversation.id)
    return json_response(as_list(outcomes))


@routes.get("/export/lines")
@routes.query(shapes.ExportQuery)
@routes.sends(_JSONL)
@audited_read("sessions.exported")
def export_whole_sessions(query: shapes.ExportQuery) -> Response:
    """Stream the sessions of this scope or of all, with all that they have. A failure is a line with `error`."""
    lines = export_lines(state().backend, caller().owner, query.selection)

    def with_error() -> Iterator[str]:
        try:
            yield from lines
        except TurnlaneError as error:
            yield jsonio.dumps({"error": error.to_dict()}) + "\n"

    return Response(downloaded(with_error()), content_type=_JSONL, headers={"Cache-Control": "no-store"})


@routes.get("/export")
@routes.query(shapes.ExportPage)
@routes.returns(list_of(Json, "Export"))
@audited_read("sessions.exported")
def export_sessions(query: shapes.ExportPage) -> Response:
    """List the sessions of this scope or of all, by scope and id, each with its messages, state and metadata."""
    page = export_page(state().backend, caller().owner, query.selection, query.after, query.limit)
    return json_response(page)

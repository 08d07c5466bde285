from datetime import UTC, datetime

from turnlane.features.notes.tables import notes

from turnlane.api.caller import caller
from turnlane.api.inputs import Routes
from turnlane.api.responses import json_response
from turnlane.api.state import state
from turnlane.core.ids import new_id
from turnlane.core.validation import ClosedModel
from turnlane.queue.jobs import put_job
from turnlane.queue.sessions import get_session

routes = Routes("notes", __name__, url_prefix="/v1")


class Note(ClosedModel):
    text: str


@routes.post("/sessions/<session_id>/notes")
@routes.body(Note)
@routes.returns(Note)
def add_note(session_id, body):
    with state().backend.db.transaction() as db:
        session, note_id = get_session(db, caller().owner.session(session_id), lock=True), new_id("note")
        db.execute(notes.insert().values(id=note_id, session_pk=session.pk, text=body.text))
        put_job(db, session.pk, "note", note_id, datetime.now(UTC))
    return json_response(body.model_dump())

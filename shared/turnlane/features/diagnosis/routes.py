"""The route that says why a session's customer has had no reply."""

from flask import Response

from turnlane.api.audit import audited_read
from turnlane.api.caller import caller
from turnlane.api.inputs import Routes
from turnlane.api.responses import json_response
from turnlane.api.state import state
from turnlane.features.diagnosis.reading import diagnose
from turnlane.features.diagnosis.types import Diagnosis

routes = Routes("diagnosis", __name__, url_prefix="/v1")


@routes.get("/sessions/<session_id>/diagnosis")
@routes.returns(Diagnosis)
@audited_read("session.read")
def diagnose_session(session_id: str) -> Response:
    """Say whether the customer has had a reply, and if not, why and what can help."""
    found = diagnose(state().backend, caller().owner.session(session_id))
    return json_response(found.model_dump(mode="json"))

"""The route that says why a session's customer has had no reply."""

from flask import Response

from turnlane.core.diagnosis import Diagnosis
from turnlane.features.diagnosis import diagnose
from turnlane.web.auth import caller
from turnlane.web.inputs import Routes
from turnlane.web.responses import json_response
from turnlane.web.state import state

routes = Routes("diagnosis", __name__, url_prefix="/v1")


@routes.get("/sessions/<session_id>/diagnosis")
@routes.returns(Diagnosis)
def diagnose_session(session_id: str) -> Response:
    """Say whether the customer has had a reply, and if not, why and what can help."""
    found = diagnose(state().backend, caller().owner.session(session_id))
    return json_response(found.model_dump(mode="json"))

"""Routes for models, which are the agents that a key may use."""

from flask import Response

from turnlane.api.audit import NO_TEXT, not_audited
from turnlane.api.caller import caller
from turnlane.api.inputs import Routes
from turnlane.api.responses import json_response
from turnlane.api.state import state
from turnlane.core.errors import NotFound
from turnlane.core.jsonio import Json
from turnlane.web.protocols.openai import shapes

routes = Routes("models", __name__, url_prefix="/v1")


@routes.get("/models")
@routes.returns(shapes.OpenAIModelList)
@not_audited(NO_TEXT)
def list_models() -> Response:
    """List the agents that this key may use."""
    return json_response({"object": "list", "data": [_model(name) for name in _names()]})


@routes.get("/models/<model>")
@routes.returns(shapes.OpenAIModel)
@not_audited(NO_TEXT)
def retrieve_model(model: str) -> Response:
    """Read one agent as a model."""
    if model not in _names():
        raise NotFound("There is no such agent. /v1/models lists them.", code="model_not_found")
    return json_response(_model(model))


def _names() -> list[str]:
    return sorted(state().backend.config.agents_of(caller().owner.tenant))


def _model(name: str) -> Json:
    return {"id": name, "object": "model", "created": 0, "owned_by": "turnlane"}

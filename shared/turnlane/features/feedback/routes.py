"""Routes for a turn's feedback."""

from typing import Literal

from flask import Response
from pydantic import Field

from turnlane.api.audit import CHATTING, not_audited
from turnlane.api.caller import caller
from turnlane.api.inputs import Routes
from turnlane.api.responses import json_text
from turnlane.api.state import state
from turnlane.core.validation import ClosedModel
from turnlane.features.feedback.rating import rate_turn
from turnlane.features.turns.types import Turn

routes = Routes("feedback", __name__, url_prefix="/v1")


class NewFeedback(ClosedModel):
    rating: Literal["up", "down"]
    comment: str | None = Field(default=None, max_length=4000)


@routes.put("/turns/<turn_id>/feedback")
@routes.body(NewFeedback)
@routes.returns(Turn)
@not_audited(CHATTING)
def put_feedback(turn_id: str, body: NewFeedback) -> Response:
    """Rate a turn that has ended. This replaces its earlier feedback."""
    return json_text(rate_turn(state().backend, caller().owner, turn_id, body.model_dump()).text)


@routes.delete("/turns/<turn_id>/feedback")
@routes.returns(Turn)
@not_audited(CHATTING)
def delete_feedback(turn_id: str) -> Response:
    """Withdraw a turn's feedback."""
    return json_text(rate_turn(state().backend, caller().owner, turn_id, None).text)

"""Routes for deliveries: list, read and resend."""

from typing import Literal

from flask import Response
from pydantic import BaseModel, Field

from turnlane.api.caller import caller, needs
from turnlane.api.inputs import Routes
from turnlane.api.requests import AcrossScopes, Page, Query
from turnlane.api.responses import json_response
from turnlane.api.shapes import list_of
from turnlane.api.state import state
from turnlane.core.jsonio import Json
from turnlane.core.pages import Order
from turnlane.core.roles import Role
from turnlane.features.callbacks import deliveries
from turnlane.features.callbacks.types import DeliveryStatus

routes = Routes("deliveries", __name__, url_prefix="/v1")


class DeliverySearch(AcrossScopes, Page):
    order: Order = "desc"
    status: DeliveryStatus | None = None
    session_id: str | None = None
    turn_id: str | None = None


class Resend(Query):
    if_status: DeliveryStatus | None = Field(
        default=None, description="Refuse unless it still has this status."
    )


class DeliveryProblem(BaseModel):
    code: str
    message: str


class DeliveryAttempt(BaseModel):
    at: str
    duration_ms: int
    status_code: int | None
    error: DeliveryProblem | None


class Delivery(BaseModel):
    id: str = Field(description="Also the webhook-id header of each attempt.")
    object: Literal["delivery"]
    scope: str
    type: str
    session_id: str | None
    turn_id: str | None
    replay_id: str | None
    url: str = Field(description="A password in it is shown as ***.")
    status: str = Field(description="pending, and finally delivered, failed or, on a channel, unknown.")
    waiting_for: str | None = Field(
        description="While pending and not being sent: no_worker, earlier_callback, retry or free_slot."
    )
    attempts: list[DeliveryAttempt] = Field(description="The last 50, oldest first.")
    next_attempt_at: str | None = Field(description="Null while it is being sent, or waits behind another.")
    created_at: str
    finished_at: str | None


class DeliveryWithBody(Delivery):
    body: Json


@routes.get("/deliveries")
@routes.query(DeliverySearch)
@routes.returns(list_of(Delivery))
def list_deliveries(query: DeliverySearch) -> Response:
    """List the callbacks of this scope or of all, with their attempts, newest first."""
    wanted = query.model_dump(include={"status", "session_id", "turn_id"})
    return json_response(
        deliveries.list_deliveries(state().backend, query.scopes(caller().owner), query.page, **wanted)
    )


@routes.get("/deliveries/<delivery_id>")
@routes.returns(DeliveryWithBody)
def get_delivery(delivery_id: str) -> Response:
    """Read a delivery, with the body that it sends."""
    return json_response(deliveries.get_delivery(state().backend, caller().owner, delivery_id))


@routes.post("/deliveries/<delivery_id>/resend")
@needs(Role.SUPPORT)
@routes.query(Resend)
@routes.returns(DeliveryWithBody, 202)
def resend_delivery(delivery_id: str, query: Resend) -> Response:
    """Send a delivery again, or try a pending one now."""
    return json_response(
        deliveries.resend_delivery(state().backend, caller().owner, delivery_id, query.if_status), 202
    )

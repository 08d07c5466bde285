"""The route that mints browser tokens."""

from typing import Literal

from flask import Response
from pydantic import BaseModel, Field

from turnlane.api.audit import audited_read
from turnlane.api.caller import bearer, caller
from turnlane.api.inputs import Routes
from turnlane.api.responses import json_response
from turnlane.api.state import state
from turnlane.config.agents import OnBusy
from turnlane.core.validation import ClosedModel
from turnlane.features.access import browser_tokens

routes = Routes("tokens", __name__, url_prefix="/v1")


class Mint(ClosedModel):
    agent: str | None = Field(default=None, description="The agent that a new session starts with.")
    on_busy: OnBusy | None = Field(default=None, description="For the turns that the token submits.")
    expires_in: int = Field(default=900, ge=1, le=86_400, description="Seconds.")
    show_tools: bool = Field(
        default=False, description="Whether the browser sees tool calls and their results."
    )
    allow_images: bool = Field(default=False, description="Whether the browser may send images.")


class Token(BaseModel):
    object: Literal["browser_token"]
    token: str
    session_id: str
    agent: str
    expires_in: int
    expires_at: str


@routes.post("/sessions/<session_id>/tokens")
@routes.body(Mint)
@routes.returns(Token, 201)
@audited_read("token.made")
def mint_token(session_id: str, body: Mint) -> Response:
    """Mint a short-lived token with which a browser can submit and read this session's text."""
    backend, key = state().backend, caller().owner.session(session_id)
    minted = browser_tokens.mint_token(
        backend, key, bearer(), body.agent, body.on_busy, body.expires_in, body.show_tools, body.allow_images
    )
    response = json_response(minted, 201)
    response.headers["Cache-Control"] = "no-store"
    return response

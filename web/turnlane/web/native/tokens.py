"""The route that mints browser tokens."""

from typing import Literal

from flask import Response
from pydantic import BaseModel, Field

from turnlane.core.agents import OnBusy
from turnlane.core.times import iso
from turnlane.core.validation import ClosedModel
from turnlane.store.browser_tokens import create_token
from turnlane.store.keys import hash_key
from turnlane.store.sessions import find_session, has_key
from turnlane.web.auth import bearer, caller
from turnlane.web.inputs import Routes
from turnlane.web.responses import json_response
from turnlane.web.state import state

routes = Routes("tokens", __name__, url_prefix="/v1")


class Mint(ClosedModel):
    agent: str | None = Field(default=None, description="The agent that a new session starts with.")
    on_busy: OnBusy | None = Field(default=None, description="For the turns that the token submits.")
    expires_in: int = Field(default=900, ge=1, le=86_400, description="Seconds.")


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
def mint_token(session_id: str, body: Mint) -> Response:
    """Mint a short-lived token with which a browser can submit and read this session's text."""
    backend, key = state().backend, caller().owner.session(session_id)
    with backend.db.connect() as db:
        session = find_session(db, has_key(key))
        present = session.agent if session else None
        agent = body.agent if body.agent is not None else present or backend.config.default_agent
        backend.config.agent_for(key.tenant, agent)
        token, expires_at = create_token(
            db, key, hash_key(bearer()), agent=agent, on_busy=body.on_busy, seconds=body.expires_in
        )
    minted = {"object": "browser_token", "token": token, "session_id": key.id, "agent": present or agent}
    response = json_response(minted | {"expires_in": body.expires_in, "expires_at": iso(expires_at)}, 201)
    response.headers["Cache-Control"] = "no-store"
    return response

"""What the routes for sessions accept and return."""

from pydantic import BaseModel, Field

from turnlane.api.requests import Metadata, Page, Time
from turnlane.config.agents import Seconds
from turnlane.core.jsonio import Json
from turnlane.core.validation import ClosedModel


class ScopeSearch(Page):
    prefix: str = Field(default="", description="Only scopes whose names start with this.")


class SessionPatch(ClosedModel):
    """Each field that is given replaces the stored one."""

    state: Json = Field(default_factory=dict)
    metadata: Metadata = Field(default_factory=dict)
    paused: bool = False
    answer: bool = Field(
        default=False, description="Have the agent answer what nobody has answered. It is not stored."
    )
    instructions: str | None = None
    expires_at: Time | None = None
    expire_after_seconds: Seconds | None = None


class Fork(ClosedModel):
    id: str | None = Field(default=None, description="The new session's id. One is made if this is absent.")
    turn_id: str | None = Field(
        default=None, description="The last turn to copy. By default, all that have ended."
    )


class ErasedScope(BaseModel):
    scope: str
    deleted: bool
    sessions: int

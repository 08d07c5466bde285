"""An entry of the audit trail, as clients see it."""

from typing import Literal

from pydantic import Field

from turnlane.core.jsonio import Json
from turnlane.core.sent import IsoTime, Sent


class AuditEntry(Sent):
    id: str
    object: Literal["audit_entry"] = "audit_entry"
    at: IsoTime
    action: str = Field(description="Such as session.erased.")
    key_id: str = Field(
        description="The API key's id, environment, command_line, or what a customer decided with."
    )
    key_name: str | None = Field(
        description="As it was then. For the command line, the account and the host."
    )
    target: Json = Field(description="Any of scope, session_id and id, and a change's new numbers.")

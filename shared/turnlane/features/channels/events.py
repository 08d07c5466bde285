"""What passes between Turnlane and an adapter."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from turnlane.core import jsonio
from turnlane.core.jsonio import Json


class Webhook(NamedTuple):
    method: str
    # Their names are in lower case.
    headers: Mapping[str, str]
    query: Mapping[str, str]
    body: bytes

    def json(self) -> Any:
        return jsonio.parse(self.body)


class Remote(NamedTuple):
    """A file that the platform holds. `source` is stored, and given back to `download`, so it holds no token."""

    source: str
    name: str
    media_type: str
    size: int | None = None


@dataclass(frozen=True, kw_only=True)
class FromPerson:
    # Where replies go. It is also the session's id, after the channel's name.
    conversation: str
    person: str
    # Set if several people share the conversation. It is then the scope, in place of the person.
    group: str | None = None
    person_name: str = field(default="", repr=False)


@dataclass(frozen=True, kw_only=True)
class Received(FromPerson):
    # The same for every copy of this message, and for no other message of the conversation.
    id: str
    text: str = field(default="", repr=False)
    files: Sequence[Remote] = ()
    # It is not addressed to the bot, so it counts only in a conversation that has a session.
    overheard: bool = False


@dataclass(frozen=True, kw_only=True)
class Click(FromPerson):
    # The `data` of the button.
    data: str
    # Whatever `acknowledge` needs.
    context: Json = field(default_factory=dict, repr=False)


class Report(NamedTuple):
    """What the platform says later about the part with this `ref`. With no `error`, it was sent."""

    ref: str
    error: "PlatformError | None" = None


Event = Received | Click | Report


class Button(NamedTuple):
    label: str
    # At most 64 bytes.
    data: str


class Upload(NamedTuple):
    name: str
    media_type: str
    data: bytes


class Part(NamedTuple):
    """One message to send: text in the platform's markup, perhaps with buttons, or else a file."""

    text: str = ""
    buttons: Sequence[Button] = ()
    file: Upload | None = None
    # Names it in a `Report`.
    ref: str = ""


class PlatformError(Exception):
    """A request to the platform did not succeed. `outcome` says what may be done about it.

    "retry": it had no effect, and may work later. "failed": it had none, and will not work.
    "unknown": it may have had its effect, so it must not be repeated.
    """

    def __init__(
        self,
        outcome: Literal["retry", "failed", "unknown"],
        code: str,
        message: str,
        retry_after: float | None = None,
    ) -> None:
        super().__init__(message)
        self.outcome = outcome
        self.code = code
        self.message = jsonio.clean_text(message[:500])
        self.retry_after = retry_after

    def stored(self) -> dict[str, str]:
        return {"code": self.code, "message": self.message}


def too_large() -> PlatformError:
    return PlatformError("failed", "too_large", "The file is too large.")

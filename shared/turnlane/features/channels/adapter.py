"""What Turnlane needs from a platform. An adapter parses, formats and makes requests, and stores nothing."""

import hmac
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import ClassVar

from turnlane.config.channels import Channel
from turnlane.core.errors import ConfigError
from turnlane.features.channels.events import (
    Click,
    Event,
    Part,
    PlatformError,
    Received,
    Remote,
    Report,
    Webhook,
)
from turnlane.features.channels.markup import Markup
from turnlane.features.channels.requests import Requests

# All that an adapter of your own needs to import.
__all__ = [
    "Adapter",
    "Click",
    "Event",
    "Markup",
    "Part",
    "PlatformError",
    "Received",
    "Remote",
    "Report",
    "Webhook",
]


class Adapter(ABC):
    """One channel's link to its platform.

    One object serves many threads. A request that fails raises `PlatformError`.
    """

    api_url: str
    # The keys that a channel's `options` may have.
    options: ClassVar[Sequence[str]] = ()
    sends_per_second: ClassVar[float] = 10
    conversation_sends_per_second: ClassVar[float] = 1
    # How often `show_typing` is called while the agent works. None if the platform shows no typing.
    typing_seconds: ClassVar[float | None] = None
    # With 0, a question's choices are listed in its text.
    max_buttons: ClassVar[int] = 0
    max_label: ClassVar[int] = 20
    sends_files: ClassVar[bool] = False

    def __init__(self, settings: Channel) -> None:
        """Raises ConfigError if the settings cannot work."""
        self.settings = settings
        self.api_url = settings.api_url or self.api_url
        self.token = secret_in(settings.token_env, "token_env")
        self.secret = "" if settings.poll else secret_in(settings.secret_env, "secret_env")
        self.http = Requests(settings.timeout_seconds, self.token)

    @abstractmethod
    def verify(self, request: Webhook) -> bool:
        """Whether the platform sent this request, and not long ago."""

    @abstractmethod
    def parse(self, request: Webhook) -> Iterable[Event]:
        """The events of a verified request, oldest first, without the bot's own messages and edits."""

    @abstractmethod
    def markup(self, conversation: str, with_buttons: bool) -> Markup:
        """How text is written, and how much fits in a message."""

    @abstractmethod
    def send(self, conversation: str, part: Part) -> None:
        """Send one message. Never repeat a request that may have arrived."""

    @abstractmethod
    def check(self, webhook_url: str) -> Iterable[str]:
        """Try the credentials, and return the lines that tell an operator what to enter on the platform."""

    def respond(self, request: Webhook) -> tuple[str, str]:
        """The body and the media type of the 200 that answers a verified request."""
        return "", "text/plain"

    def download(self, source: str, limit: int) -> bytes:
        raise PlatformError("failed", "refused", "This channel cannot download files.")

    def pace_key(self, conversation: str) -> str:
        """Conversations with the same key share `conversation_sends_per_second`."""
        return conversation

    def show_typing(self, conversation: str, message_id: str) -> None:
        raise NotImplementedError

    def acknowledge(self, click: Click, refusal: str | None) -> None:  # noqa: B027
        """Tell whoever clicked that it was taken, or else why not."""

    def listen(self, take: Callable[[Iterable[Event]], None], may_go_on: Callable[[], bool]) -> None:
        """For `poll`: give events to `take`, and confirm them to the platform only once it has returned."""
        raise NotImplementedError


def secret_in(variable: str | None, key: str) -> str:
    if variable is None:
        raise ConfigError(f'{key} is missing. Add {key} = "..."')
    if not (value := os.environ.get(variable, "").strip()):
        raise ConfigError(f"{key} names the variable {variable}, which is not set. Set it, or change {key}")
    return value


def is_same(given: str, expected: str) -> bool:
    """Compares in constant time, whatever characters a forged header holds."""
    return hmac.compare_digest(given.encode(errors="replace"), expected.encode())

"""A customer's secrets, as an agent's code reads them, and keeping them out of whatever it produces."""

import base64
import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from os.path import commonprefix
from typing import Any, TypeVar
from urllib.parse import quote

from turnlane.core.errors import TurnlaneError
from turnlane.core.jsonio import PACKED

T = TypeVar("T")

HIDDEN = "[secret]"
# A shorter secret is not hidden, because it would also match ordinary numbers and words.
MIN_HIDDEN_CHARACTERS = 6
_MIN_CUT_CHARACTERS = 16


class SecretUnavailable(TurnlaneError):
    """A secret has expired.

    This is not a KeyError, so that `turn.secrets.get` cannot mistake it for one that was never sent.
    """

    code = "secret_expired"


class Secrets(Mapping[str, str]):
    def __init__(self, values: Mapping[str, str | None] | None = None) -> None:
        """`values` has the secrets by name, with None for one that has expired."""
        self._values = dict(values or {})
        long = {value for value in self._values.values() if value and len(value) >= MIN_HIDDEN_CHARACTERS}
        self._hidden = sorted({each for value in long for each in _spellings(value)}, key=len, reverse=True)

    def __getitem__(self, name: str) -> str:
        if (value := self._values[name]) is None:
            raise SecretUnavailable(
                f'The secret "{name}" has expired. It must be sent again with a new turn.'
            )
        return value

    def __contains__(self, name: object) -> bool:
        return self._values.get(str(name)) is not None

    def __iter__(self) -> Iterator[str]:
        return (name for name in self._values if name in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __repr__(self) -> str:
        return f"Secrets({list(self)})"

    def hide_in(self, value: T) -> T:
        """Return a JSON value with every secret replaced. If it holds none, the same object is returned."""
        if not self._hidden:
            return value
        hidden: T = self._without(value)
        return value if hidden == value else hidden

    def hide_in_error(self, message: str) -> str:
        """Hide the secrets in an error's message, even one that was cut in two when the message was shortened."""
        message = self.hide_in(message)
        for secret in self._hidden:
            if (at := message.rfind(secret[:_MIN_CUT_CHARACTERS])) >= 0:
                found = commonprefix([message[at:], secret])  # noqa: RUF071
                message = message[:at] + HIDDEN + message[at + len(found) :]
        return message

    def split_for_stream(self, text: str) -> tuple[str, str]:
        """Split streamed text into what can be sent now, and an end that may turn out to be the start of a secret."""
        end = len(text := self.hide_in(text))
        for secret in self._hidden:
            at = text.find(secret[0], max(len(text) - len(secret), 0))
            while at >= 0 and not secret.startswith(text[at:]):
                at = text.find(secret[0], at + 1)
            end = min(end, at) if at >= 0 else end
        return text[:end], text[end:]

    def _without(self, value: Any) -> Any:
        if isinstance(value, str):
            for secret in self._hidden:
                value = value.replace(secret, HIDDEN)
        elif isinstance(value, dict):
            if PACKED in value:
                # A client can put anything under this key of a session's state.
                with suppress(TypeError, ValueError):
                    kind, data = value[PACKED]
                    value = value | {PACKED: [kind, self._masked(data)]}
            return {self._without(key): self._without(item) for key, item in value.items()}
        elif isinstance(value, list):
            return [self._without(item) for item in value]
        return value

    def _masked(self, packed: str) -> str:
        """Overwrite the secrets within packed data.

        The mask is as long as the secret, because packed text has its length before it.
        """
        data = base64.b64decode(packed, validate=True)
        for secret in map(str.encode, self._hidden):
            data = data.replace(secret, b"*" * len(secret))
        return base64.b64encode(data).decode()


def _spellings(secret: str) -> set[str]:
    """Return the secret as it is, as JSON spells it (in a tool's result), and as a URL does (in an HTTP error)."""
    in_json = (json.dumps(secret, ensure_ascii=each)[1:-1] for each in (True, False))
    return {secret, *in_json, quote(secret), quote(secret, safe="")}

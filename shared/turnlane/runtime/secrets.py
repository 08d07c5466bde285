"""A customer's secrets, as an agent's code reads them, and keeping them out of whatever it produces."""

from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

from turnlane.core.errors import TurnlaneError

T = TypeVar("T")

HIDDEN = "[secret]"
# A shorter one would also match ordinary numbers and words.
MIN_HIDDEN_CHARACTERS = 6


class SecretUnavailable(TurnlaneError):
    """It is no KeyError, so that `turn.secrets.get` cannot take an expired secret for one that was never sent."""

    code = "secret_expired"


class Secrets(Mapping[str, str]):
    def __init__(self, values: Mapping[str, str | None] | None = None) -> None:
        """A value is None once it has expired."""
        self._values = dict(values or {})
        long = {value for value in self._values.values() if value and len(value) >= MIN_HIDDEN_CHARACTERS}
        self._hidden = sorted(long, key=len, reverse=True)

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
        """A JSON value with every secret replaced. If it holds none, the same object is returned."""
        if not self._hidden:
            return value
        hidden: T = self._without(value)
        return value if hidden == value else hidden

    def _without(self, value: Any) -> Any:
        if isinstance(value, str):
            for secret in self._hidden:
                value = value.replace(secret, HIDDEN)
        elif isinstance(value, dict):
            return {self._without(key): self._without(item) for key, item in value.items()}
        elif isinstance(value, list):
            return [self._without(item) for item in value]
        return value

"""`turn.memory`: a copy of the scope's memory that notes which keys change."""

from collections.abc import Callable, Iterator, MutableMapping
from threading import RLock
from typing import Any

from turnlane.core.errors import EngineError, InvalidRequest
from turnlane.core.jsonio import Json, clean, copy_json, dumps
from turnlane.engines.control import Control
from turnlane.features.memory.types import check_key, check_scope, check_size, size_of


class Memory(MutableMapping[str, Any]):
    def __init__(self, run: Control, lock: RLock, put: Callable[..., None], made: Json) -> None:
        try:
            # A replay writes nothing, so its conversations cannot mix their customers up.
            if not run.attempt.is_replay:
                check_scope(run.attempt.scope)
        except InvalidRequest as error:
            raise EngineError(error.message, code=error.code) from None
        with run.calling_hook():
            self._values: Json = copy_json(run.hooks.read("memory"))
        self._lock, self._put = lock, put
        # The values as they were last noted. The agent may change those that it was given in place.
        self._noted: Json = copy_json(self._values)
        self._size_before = size_of(self._noted)
        self.apply(made)

    def __getitem__(self, key: str) -> Any:
        return self._values[key]

    def __setitem__(self, key: str, value: Any) -> None:
        with self._lock:
            self._note(check_key(key), value)
            self._values[key] = value

    def __delitem__(self, key: str) -> None:
        with self._lock:
            del self._values[key], self._noted[key]
            self._put(key)

    def __iter__(self) -> Iterator[str]:
        return iter(list(self._values))

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return repr(self._values)

    def apply(self, changes: Json) -> None:
        for key, change in changes.items():
            for values in (self._values, self._noted):
                if change:
                    values[key] = copy_json(change[0])
                else:
                    values.pop(key, None)

    def note_changes(self, final: bool) -> None:
        """A step is saved whatever it did to a value. One that cannot be stored fails the turn at its end."""
        for key, value in self._values.items():
            try:
                if dumps(_storable(key, value)) != dumps(self._noted[key]):
                    self._note(key, value)
            except InvalidRequest as error:
                if final:
                    raise EngineError(error.message, code=error.code) from None

    def _note(self, key: str, value: object) -> None:
        stored = _storable(key, value)
        check_size(size_of(self._noted | {key: stored}), self._size_before)
        self._noted[key] = stored
        self._put(key, stored)


def _storable(key: str, value: object) -> Any:
    try:
        return clean(value)
    except (ValueError, RuntimeError) as error:
        raise InvalidRequest(
            f'turn.memory["{key}"] cannot be stored: {error}.', code="invalid_memory"
        ) from None

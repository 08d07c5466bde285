"""`turn.memory`: a copy of the scope's memory that notes which keys change, and what each change is based on."""

from collections.abc import Callable, Collection, Iterator, MutableMapping
from dataclasses import replace
from threading import RLock
from typing import Any

from turnlane.core.errors import EngineError, InvalidRequest
from turnlane.core.jsonio import Json, clean, copy_json, dumps
from turnlane.engines.control import Control
from turnlane.engines.steps.shared_state import Work
from turnlane.features.memory.types import check_key, check_scope, check_sizes, key_hash, sizes_of
from turnlane.runtime.memory_changes import ABSENT, Change, is_number
from turnlane.runtime.retrying import may_run_again


class Memory(MutableMapping[str, Any]):
    def __init__(
        self, run: Control, lock: RLock, put: Callable[..., None], current: Callable[[], Work | None]
    ) -> None:
        try:
            # A replay writes nothing, so its conversations cannot mix their customers up.
            if not run.attempt.is_replay:
                check_scope(run.attempt.scope)
        except InvalidRequest as error:
            raise EngineError(error.message, code=error.code) from None
        self._run, self._lock, self._put, self._current = run, lock, put, current
        self._values = self._read()
        with run.calling_hook():
            # In a replay of a stored turn, the hashes of the keys whose value at the time is not known.
            self._lost = set(run.hooks.read("doubt")) if run.attempt.first_ids else set()
        self.has_read_lost_key = False
        # The values as they were last noted. The agent may change those that it was given in place.
        self._noted: Json = copy_json(self._values)
        self._sizes_before = sizes_of(self._noted)
        self._uncommitted: dict[str, Change] = {}
        # The keys that the agent has asked about. None stands for all of them.
        self._asked: set[str | None] = set()
        # Which step has read which key's value.
        self._reads: set[tuple[str, Work | None]] = set()

    def __getitem__(self, key: str) -> Any:
        self._ask(key)
        self._reads.add((key, self._current()))
        return self._values[key]

    def __contains__(self, key: Any) -> bool:
        self._ask(key)
        return key in self._values

    def __setitem__(self, key: str, value: Any) -> None:
        with self._lock:
            self._note(check_key(key), _storable(key, value))
            self._values[key] = value
            if self._lost:
                self._lost.discard(key_hash(key))

    def __delitem__(self, key: str) -> None:
        with self._lock:
            del self._values[key]
            self._note(key, ABSENT)

    def __iter__(self) -> Iterator[str]:
        self._ask(None)
        return iter(list(self._values))

    def __len__(self) -> int:
        self._ask(None)
        return len(self._values)

    def __repr__(self) -> str:
        return repr(self._values)

    def setdefault(self, key: str, default: Any = None) -> Any:
        with self._lock:
            # Setting it before reading it keeps a default such as 42 from being taken for a sum.
            if key not in self and default:
                self[key] = default
            return super().setdefault(key, default)

    def committed(self, keys: Collection[str]) -> None:
        """Forget the changes to these keys, which a step has committed. Later changes are based on its values."""
        for key in keys:
            self._uncommitted.pop(key, None)

    def reload(self, keys: Collection[str]) -> None:
        """Read these keys again, because a saved step has changed them.

        What is stored has that step's changes, and any that others have made since.
        """
        self.committed(keys)
        stored = self._read()
        for key in keys:
            for values in (self._values, self._noted):
                if key in stored:
                    values[key] = copy_json(stored[key])
                else:
                    values.pop(key, None)

    def resume(self, key: str, change: Change) -> None:
        """Make an earlier attempt's change again.

        The code that made it will not run again, so it is merged even if the stored value is no longer its base.
        """
        self._uncommitted[key] = change = replace(change, needs_base=False)
        for values in (self._values, self._noted):
            if change.value is ABSENT:
                values.pop(key, None)
            else:
                values[key] = copy_json(change.value)
        self._put(key, *change.as_effect())

    def note_changes(self, final: bool) -> None:
        """Note the values that the agent has changed in place.

        A value that cannot be stored is an error only when the turn ends, with `final`, so that it never keeps a step
        from being saved.
        """
        for key, value in self._values.items():
            try:
                if dumps(stored := _storable(key, value)) != dumps(self._noted[key]):
                    self._note(key, stored)
            except InvalidRequest as error:
                if final:
                    raise EngineError(error.message, code=error.code) from None

    def _read(self) -> Json:
        with self._run.calling_hook():
            return dict(copy_json(self._run.hooks.read("memory")))

    def _note(self, key: str, value: Any) -> None:
        old, attempt = self._noted.get(key, ABSENT), self._run.attempt
        if value is ABSENT:
            del self._noted[key]
        else:
            check_sizes(self._noted | {key: value}, self._sizes_before)
            self._noted[key] = value
        can_be_redone = self._current() is None and not attempt.is_replay and may_run_again(attempt.attempt)
        first = self._uncommitted.get(key) or Change(
            value=old, base=old, is_edit=True, needs_base=self._has_asked(key)
        )
        self._uncommitted[key] = change = Change(
            value=value,
            base=first.base,
            is_edit=first.is_edit and self._builds_on(key, old, value),
            needs_base=first.needs_base and can_be_redone,
        )
        self._put(key, *change.as_effect())

    def _ask(self, key: str | None) -> None:
        self._asked.add(key)
        if self._lost and (key is None or key_hash(str(key)) in self._lost):
            self.has_read_lost_key = True

    def _has_asked(self, key: str) -> bool:
        return key in self._asked or None in self._asked

    def _builds_on(self, key: str, old: Any, new: Any) -> bool:
        """Whether the new value was probably worked out from the old one, so that the change can be merged."""
        if isinstance(new, list | dict):
            return self._has_asked(key)
        # A tool that sets a number which only the prompt has shown is not adding to it.
        if (key, self._current()) not in self._reads:
            return False
        if new is ABSENT:
            return isinstance(old, list | dict)
        return is_number(new) or (isinstance(new, str) and isinstance(old, str) and old != new and old in new)


def _storable(key: str, value: object) -> Any:
    try:
        return clean(value)
    except (ValueError, RuntimeError) as error:
        raise InvalidRequest(
            f'turn.memory["{key}"] cannot be stored: {error}.', code="invalid_memory"
        ) from None

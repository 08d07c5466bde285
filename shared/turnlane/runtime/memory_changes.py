"""A turn's change to one key, and how it is laid over a value that has moved on.

features/memory/changing.sql applies changes on the server. `merged` is the same rule for the harness.
"""

from dataclasses import dataclass
from typing import Any, Self

from turnlane.core.jsonio import Json

# In place of a value, for a key that is not there.
ABSENT: Any = object()


@dataclass(frozen=True, kw_only=True)
class Change:
    value: Any
    # The value that the turn had before.
    base: Any = ABSENT
    # True if the new value builds on `base`, as a sum or an append does. Any other change replaces what is stored.
    is_edit: bool = False
    # The attempt has to run again if the stored value is no longer `base`.
    needs_base: bool = False

    def as_effect(self) -> list[Any]:
        """Return the stored form, [value, how]. `how` has only the flags that are true, and `base` if it is needed."""
        flags = {"removed": self.value is ABSENT, "is_edit": self.is_edit, "needs_base": self.needs_base}
        how: Json = {name: True for name, flag in flags.items() if flag}
        if self.base is not ABSENT and (self.is_edit or self.needs_base):
            how["base"] = self.base
        return [None if self.value is ABSENT else self.value, how]

    @classmethod
    def read(cls, effect: list[Any]) -> Self:
        value, how = effect
        return cls(
            value=ABSENT if "removed" in how else value,
            base=how.get("base", ABSENT),
            is_edit="is_edit" in how,
            needs_base="needs_base" in how,
        )


def is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def merged(stored: Any, base: Any, new: Any, *, is_older: bool, nested: bool = False) -> Any:
    """Make the change from `base` to `new` to the value `stored`, and return the result.

    Where the two conflict the newer one wins, which is `stored` if the change `is_older`.
    """
    if stored == base or new == base:
        return new if stored == base else stored
    present = [each for each in (stored, base, new) if each is not ABSENT]
    if new is not ABSENT and all(map(is_number, present)):
        difference = new - _or(base, 0)
        # Nothing shows whether a number within an object was read before it was set, so there only a difference of 1
        # is taken for an addition.
        if not nested or abs(difference) == 1:
            return _or(stored, 0) + difference
    if stored is ABSENT and new is ABSENT:
        return ABSENT
    if all(isinstance(each, list) for each in present):
        stored, base, new = (_or(each, []) for each in (stored, base, new))
        if new[: len(base)] == base:
            return stored + new[len(base) :]
        kept = [item for item in stored if item in new or item not in base]
        return kept + [item for item in new if item not in base]
    if all(isinstance(each, dict) for each in present):
        stored, base, new = (_or(each, {}) for each in (stored, base, new))
        values = {
            key: merged(
                *(each.get(key, ABSENT) for each in (stored, base, new)), is_older=is_older, nested=True
            )
            for key in stored | new
        }
        return {key: value for key, value in values.items() if value is not ABSENT}
    return stored if is_older else new


def _or(value: Any, empty: Any) -> Any:
    return empty if value is ABSENT else value

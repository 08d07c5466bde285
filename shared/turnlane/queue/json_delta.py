"""The difference between two JSON values, so that a state that grows need not be stored whole at every turn.

A delta is ["is", value], ["keys", {key: delta, or null to remove it}], ["item", index, delta], or
["splice", kept at the start, kept at the end, what goes between] for a list or a text.
"""

from collections.abc import Sequence
from typing import Any

from turnlane.core.jsonio import dumps

Delta = list[Any]

_SMALL_CHARACTERS = 2000


def short_delta(old: Any, new: Any) -> Delta | None:
    """None if a delta would save too little, and `new` should be stored whole."""
    text = dumps(new)
    if len(text) <= _SMALL_CHARACTERS:
        return None
    delta = _delta(old, new)
    # To Python, 1 equals true and the order of keys is no difference.
    return delta if len(dumps(delta)) < len(text) / 2 and dumps(apply_delta(old, delta)) == text else None


def apply_delta(old: Any, delta: Delta) -> Any:
    """`old` is not changed."""
    match delta:
        case ["keys", changes]:
            new = {key: value for key, value in old.items() if changes.get(key, True)}
            return new | {key: apply_delta(old.get(key), change) for key, change in changes.items() if change}
        case ["item", index, change]:
            return [*old[:index], apply_delta(old[index], change), *old[index + 1 :]]
        case ["splice", start, end, middle]:
            return old[:start] + middle + old[len(old) - end :]
    return delta[1]


def _delta(old: Any, new: Any) -> Delta:
    if isinstance(old, dict) and isinstance(new, dict):
        changed = {
            key: _delta(old.get(key), value) for key, value in new.items() if old.get(key, ...) != value
        }
        return ["keys", dict.fromkeys(old.keys() - new.keys()) | changed]
    if isinstance(new, list | str) and type(old) is type(new):
        start = _common_length(old, new)
        end = _common_length(old[start:][::-1], new[start:][::-1])
        if isinstance(new, list) and len(old) == len(new) == start + end + 1:
            return ["item", start, _delta(old[start], new[start])]
        return ["splice", start, end, new[start : len(new) - end]]
    return ["is", new]


def _common_length(one: Sequence[Any], other: Sequence[Any]) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(one), len(other)))

"""The difference between two JSON values, so that one that grows need not be stored whole at every turn.

A delta is ["is", value], ["keys", {key: delta, or null to remove it}], ["item", index, delta],
["splice", kept at the start, kept at the end, what goes between] for a list or a text, or
["runs", [[first, end] for the old list's items, or [item] for a new one, ...]].
"""

from collections.abc import Sequence
from typing import Any

from turnlane.core.jsonio import dumps, encode

Delta = list[Any]

_SMALL_CHARACTERS = 2000


def short_delta(old: Any, new: Any) -> Delta | None:
    """Return the delta from `old` to `new`, or None if it saves too little and `new` should be stored whole."""
    text = dumps(new)
    if len(text) <= _SMALL_CHARACTERS:
        return None
    delta = delta_between(old, new)
    # The delta is tried out, because Python's == overlooks the order of keys and takes 1 for true.
    return delta if len(dumps(delta)) < len(text) / 2 and dumps(apply_delta(old, delta)) == text else None


def apply_delta(old: Any, delta: Delta) -> Any:
    """Return `old` with the delta applied, without changing `old`."""
    match delta:
        case ["keys", changes]:
            new = {key: value for key, value in old.items() if changes.get(key, True)}
            return new | {key: apply_delta(old.get(key), change) for key, change in changes.items() if change}
        case ["item", index, change]:
            return [*old[:index], apply_delta(old[index], change), *old[index + 1 :]]
        case ["splice", start, end, middle]:
            return old[:start] + middle + old[len(old) - end :]
        case ["runs", runs]:
            return [item for run in runs for item in (run if len(run) == 1 else old[run[0] : run[1]])]
    return delta[1]


def delta_between(old: Any, new: Any) -> Delta:
    if isinstance(old, dict) and isinstance(new, dict):
        changed = {
            key: delta_between(old.get(key), value)
            for key, value in new.items()
            if old.get(key, ...) != value
        }
        return ["keys", dict.fromkeys(old.keys() - new.keys()) | changed]
    if isinstance(new, list | str) and type(old) is type(new):
        start = _common_length(old, new)
        end = _common_length(old[start:][::-1], new[start:][::-1])
        if isinstance(new, list) and len(old) == len(new) == start + end + 1:
            return ["item", start, delta_between(old[start], new[start])]
        if isinstance(new, list) and len(old) > start + end + 1:
            return ["runs", _runs(old, new)]
        return ["splice", start, end, new[start : len(new) - end]]
    return ["is", new]


def _runs(old: Sequence[Any], new: Sequence[Any]) -> list[list[Any]]:
    """Describe `new` as slices of `old` and new items.

    This suits a list that has lost some items and gained others, as a trimmed history has.
    """
    places = {encode(item): index for index, item in enumerate(old)}
    runs: list[list[Any]] = []
    for item in new:
        if runs and len(runs[-1]) == 2 and old[runs[-1][1] : runs[-1][1] + 1] == [item]:
            runs[-1][1] += 1
        else:
            index = places.get(encode(item))
            runs.append([item] if index is None else [index, index + 1])
    return runs


def _common_length(one: Sequence[Any], other: Sequence[Any]) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(one), len(other)))

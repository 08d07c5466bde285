"""Takes values out of a record by name or by path, so that whatever remains can be counted."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import Any

from turnlane.core.jsonio import Json, copy_json
from turnlane.transcripts.names import ReadOptions, fold
from turnlane.transcripts.problems import quoted

_STEP = re.compile(r"[^.\[\]]+")
_ABSENT = object()
_EMPTY: tuple[Any, ...] = (None, "", [], {})


def key_of(record: Json, names: str) -> str | None:
    """The key for the first of these folded names that has a value."""
    keys = {fold(key): key for key, value in record.items() if value not in _EMPTY}
    return next((keys[name] for name in names.split() if name in keys), None)


def take(record: Json, names: str) -> Any:
    return None if (key := key_of(record, names)) is None else record.pop(key)


def take_text(record: Json, names: str) -> str:
    """Take out an id or a name as text. A list or an object there is left in the record, to be counted."""
    key = key_of(record, names)
    return "" if key is None or isinstance(record[key], dict | list) else id_text(record.pop(key))


def id_text(value: Any) -> str:
    if isinstance(value, dict) and list(value) in (["id"], ["$oid"]):
        (value,) = value.values()
    return str(value).strip() if isinstance(value, str | int | float) else ""


def leave_out(rest: Json, notes: Counter[str], what: str = "values of the field") -> None:
    for name, value in rest.items():
        if value not in _EMPTY and value is not False:
            notes[f"{what} {quoted(name)} were left out"] += 1


def lifted(record: Json, options: ReadOptions, *kinds: str) -> Json:
    """A copy, in which a value that an option names by a path such as `a.b` has moved to the key "a.b"."""
    record = dict(record)
    for kind in kinds:
        steps = _STEP.findall(path := options.given(kind) or "")
        if len(steps) > 1 and not options.fields(kind, record):
            moved = copy_json(record)
            if (value := _pop(moved, steps)) is not _ABSENT:
                record = moved | {path: value}
    return record


def _pop(value: Any, steps: list[str]) -> Any:
    step, *rest = steps
    key: Any = None
    if isinstance(value, dict):
        key = step if step in value else next((key for key in value if fold(key) == fold(step)), None)
    elif isinstance(value, list) and step == "*":
        found = [_pop(item, rest) for item in value] if rest else [value.pop(0) for _ in list(value)]
        return [item for item in found if item is not _ABSENT] or _ABSENT
    elif isinstance(value, list) and step.isdecimal() and len(step) < 9 and int(step) < len(value):
        key = int(step)
    if key is None:
        return _ABSENT
    found = _pop(value[key], rest) if rest else value[key]
    if found is not _ABSENT and (not rest or value[key] in _EMPTY):
        if isinstance(value, list):
            value[key] = None
        else:
            del value[key]
    return found


def listed(record: Json, *, lists: bool = False) -> str:
    """The paths that an option could name, for an error: those of lists, or else of plain values."""
    found = [path for path, value in islice(paths(record), 500) if isinstance(value, list) == lists]
    return ", ".join(map(quoted, list(dict.fromkeys(found))[:12])) or "none"


def paths(record: Json, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from paths(value, f"{prefix}{key}.")
            continue
        yield prefix + key, value
        if isinstance(value, list) and value and isinstance(value[0], dict):
            yield from paths(value[0], f"{prefix}{key}.*.")

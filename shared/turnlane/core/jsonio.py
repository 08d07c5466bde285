"""JSON that PostgreSQL can store: no NUL, no lone surrogate, no NaN, bounded nesting."""

import json
import math
import re
from typing import Any

import orjson

from turnlane.core.errors import InvalidRequest

Json = dict[str, Any]

MAX_DEPTH = 64
# A value that is not JSON is stored as an object with this one key, which holds [format, bytes in base64].
PACKED = "__packed__"
_TOO_DEEP = f"it is nested more than {MAX_DEPTH} levels deep"
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
_ENCODER = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"))


def clean_text(text: str) -> str:
    """Replace NULs and lone surrogates, which PostgreSQL cannot store, with U+FFFD."""
    # The pattern is many times slower than these checks, and holds up other threads while it reads a large text.
    try:
        if "\x00" not in text and (text.isascii() or text.encode("utf-16")):
            return str.__str__(text)
    except UnicodeEncodeError:
        pass
    return _UNSTORABLE.sub("\ufffd", text)


def clean(value: Any, _depth: int = 0) -> Any:
    """A storable copy of `value`. Raises ValueError, naming the cause, if it is not JSON."""
    if isinstance(value, str):
        return clean_text(value)
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError("it holds NaN, an infinity or a number out of range")
    if value is None or isinstance(value, int | float):
        return value
    if _depth >= MAX_DEPTH:
        raise ValueError(_TOO_DEEP)
    if isinstance(value, dict):
        return {_key(key): clean(item, _depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [clean(item, _depth + 1) for item in value]
    raise ValueError(f"it holds a value of type {type(value).__name__}, which JSON cannot express")


def _key(key: object) -> str:
    if not isinstance(key, str):
        raise ValueError(f"it has a key of type {type(key).__name__}, and JSON keys are strings")
    return clean_text(key)


def parse(raw: bytes | str, what: str = "The request body") -> Any:
    """Read JSON that came from outside, cleaned."""
    try:
        return clean(json.loads(raw))
    except RecursionError:
        raise InvalidRequest(f"{what} is not valid JSON: {_TOO_DEEP}.", code="invalid_json") from None
    except ValueError as error:
        raise InvalidRequest(f"{what} is not valid JSON: {error}.", code="invalid_json") from None


def dumps(value: Any) -> str:
    """Compact JSON that keeps key order and integers of any size."""
    return _ENCODER.encode(value)


def encode(value: Any) -> bytes:
    """Like `dumps` and several times as fast, for cleaned values that are sent and not hashed.

    It may spell a float differently, and writes NaN as null.
    """
    try:
        return orjson.dumps(value)
    except TypeError:
        # orjson refuses an integer of more than 64 bits.
        return dumps(value).encode()


def copy_json(value: Any) -> Any:
    """A deep copy of JSON data, many times cheaper than `copy.deepcopy`."""
    if type(value) is dict:
        return {key: item if type(item) is str else copy_json(item) for key, item in value.items()}
    if type(value) is list:
        return [copy_json(item) for item in value]
    return value

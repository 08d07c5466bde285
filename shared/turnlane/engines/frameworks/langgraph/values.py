"""A graph's values as JSON. One that is not JSON goes through LangGraph's serializer."""

import base64
from contextlib import suppress
from typing import Any

from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

from turnlane.core.jsonio import PACKED, clean, copy_json

# It restores only the classes that LangGraph holds to be harmless.
SAFE_TYPES = JsonPlusSerializer(allowed_msgpack_modules=None)


def pack(value: object, serializer: JsonPlusSerializer) -> Any:
    """Return the value as JSON. Raises TypeError or ValueError if the value cannot be stored."""
    if _is_json(value):
        with suppress(ValueError):
            if (cleaned := clean(value)) == value:
                return cleaned
    kind, data = serializer.dumps_typed(value)
    return {PACKED: [kind, base64.b64encode(data).decode()]}


def unpack(value: Any, serializer: JsonPlusSerializer) -> Any:
    if not isinstance(value, dict) or PACKED not in value:
        return copy_json(value)
    kind, data = value[PACKED]
    if kind not in ("msgpack", "bytes", "bytearray"):
        raise ValueError("a packed value is of an unknown kind")
    return serializer.loads_typed((kind, base64.b64decode(data)))


def _is_json(value: Any) -> bool:
    if type(value) is dict:
        return all(type(key) is str and key != PACKED and _is_json(item) for key, item in value.items())
    if type(value) is list:
        return all(map(_is_json, value))
    return value is None or type(value) in (str, int, float, bool)

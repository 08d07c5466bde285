"""Whether a JSON value has all that a pattern asks for, as a scenario's arguments and state must."""

from typing import Any

from turnlane.core.jsonio import dumps


def fits(value: Any, pattern: Any) -> bool:
    """Whether `value` matches `pattern`. An object may have more keys, and a missing key counts as null."""
    if isinstance(pattern, dict):
        return isinstance(value, dict) and all(fits(value.get(key), item) for key, item in pattern.items())
    if isinstance(pattern, list):
        return isinstance(value, list) and len(value) == len(pattern) and all(map(fits, value, pattern))
    # A model may send the number 7 as "7". If the two did not match, a forbidden call could pass unnoticed.
    return _spelt(value) == _spelt(pattern)


def _spelt(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return value if isinstance(value, str) else dumps(value)

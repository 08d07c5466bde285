"""The name under which a model is shown a tool. Everything that Turnlane stores has the tool's own name."""

import re
import zlib

_MAX_CHARACTERS = 64


def name_for_model(name: str) -> str:
    """Return a form of the tool's name that model servers accept.

    They refuse a whole request for one name with a dot in it, or one that is too long.
    """
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", name) or "tool"
    if len(plain) <= _MAX_CHARACTERS:
        return plain
    # Long names often differ only at their ends.
    checksum = f"_{zlib.crc32(ascii(name).encode()):08x}"
    return plain[: _MAX_CHARACTERS - len(checksum)] + checksum

"""Splits a model server's stream into events."""

from collections.abc import Iterator


def read_events(chunks: Iterator[bytes]) -> Iterator[tuple[bytes, bytes]]:
    """Yield each server-sent event's name and data. It splits bytes, because text would also split at U+2028."""
    name, data = b"", list[bytes]()
    for line in _lines(chunks):
        if line.startswith(b"data:"):
            data.append(line[5:].strip())
        elif line.startswith(b"event:"):
            name = line[6:].strip()
        elif line.startswith(b"error:"):
            # llama.cpp reports a failure in a field of its own.
            yield b"error", line[6:]
        elif not line:
            if any(data):
                yield name, b"\n".join(data)
            name, data = b"", []


def _lines(chunks: Iterator[bytes]) -> Iterator[bytes]:
    unfinished: list[bytes] = []
    for chunk in chunks:
        unfinished.append(chunk)
        if b"\n" in chunk:
            *lines, rest = b"".join(unfinished).split(b"\n")
            unfinished = [rest]
            for line in lines:
                yield line.rstrip(b"\r")
    # The last event need not be followed by a blank line.
    yield from (b"".join(unfinished), b"")

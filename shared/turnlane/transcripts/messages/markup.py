"""Reasoning and tool calls that a chat program wrote into the text of a reply."""

import html
import json
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

from turnlane.core.jsonio import clean_text
from turnlane.transcripts.messages.content_blocks import Piece, call_pieces, result, tool_call
from turnlane.transcripts.problems import REASONING, BadRecord

_OPENING = re.compile(
    r'\A\s*<think>|^<details type="(reasoning|tool_calls)"([^<>]*)>|^(<tool_call>)', re.MULTILINE
)
_ATTRIBUTE = re.compile(r'\s(\w+)="([^"]*)"')


def reply_pieces(text: str, notes: Counter[str]) -> Iterator[Piece]:
    at = 0
    while opening := _OPENING.search(text, at):
        closing = "</details>" if opening[1] else "</tool_call>" if opening[3] else "</think>"
        if (end := text.find(closing, opening.end())) < 0:
            break
        yield Piece("text", text[at : opening.start()].strip())
        given = {name: _decoded(value) for name, value in _ATTRIBUTE.findall(opening[2] or "")}
        if opening[1] == "tool_calls":
            call_id, name = given.get("id", ""), given.get("name") or "tool"
            body = _decoded(text[opening.end() : end].rpartition("</summary>")[2].strip())
            yield Piece("call", tool_call(call_id, name, given.get("arguments") or None))
            yield Piece("result", result(call_id, name, given.get("result", body), notes))
        elif opening[3]:
            yield from _tagged_calls(text[opening.end() : end], notes)
        else:
            notes[REASONING] += 1
        at = end + len(closing)
    yield Piece("text", text[at:].strip() if at else text)


def _tagged_calls(body: str, notes: Counter[str]) -> list[Piece]:
    """Read a call as Hermes and Qwen write it. What is not JSON stays the text that it was."""
    try:
        return list(call_pieces(body, notes))
    except BadRecord:
        return [Piece("text", f"<tool_call>{body}</tool_call>")]


def _decoded(value: str) -> str:
    """Decode a value that Open WebUI has written as JSON, and then escaped for HTML."""
    if (text := html.unescape(value)).startswith('"'):
        with suppress(ValueError):
            text = json.loads(text)
    return clean_text(text)

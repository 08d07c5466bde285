"""Intercom's conversations. The first message stands apart from the rest, among which are staff's private notes."""

import re
from collections import Counter
from html.parser import HTMLParser
from typing import Any

from turnlane.core.jsonio import Json
from turnlane.transcripts.names import ReadOptions, fold
from turnlane.transcripts.problems import PRIVATE_NOTES, BadRecord, quoted

_ROLES = dict.fromkeys(("user", "lead", "contact"), "user") | dict.fromkeys(
    ("admin", "bot", "team"), "assistant"
)
# The kinds of part whose body the customer sees.
_SAID = ("comment", "open", "close", "assignment", "awaymodeassignment", "quickreply")
_BLOCKS = ("p", "br", "div", "li", "h1", "h2", "h3", "pre")


def rewritten(record: Json, options: ReadOptions, notes: Counter[str]) -> Json:
    rest = dict(record)
    listed = rest.pop("conversation_parts")
    first = rest.pop("source", None) or rest.pop("conversation_message", None) or {}
    if isinstance(total := listed.get("total_count"), int) and total > len(listed["conversation_parts"]):
        notes["conversations have more parts than Intercom exported"] += 1
    messages = (_message(part, options, notes) for part in (first, *listed["conversation_parts"]))
    return rest | {"messages": list(filter(None, messages))}


def _message(part: Any, options: ReadOptions, notes: Counter[str]) -> Json | None:
    if not isinstance(part, dict):
        raise BadRecord("it has a part that is not an object")
    text, files = _Text.of(str(part.get("body") or "")), part.get("attachments")
    if not (text or files):
        return None
    kind, author = str(part.get("part_type") or "comment"), part.get("author")
    who = str(author.get("type") if isinstance(author, dict) else author)
    role = options.roles.get(fold(who)) or _ROLES.get(who, who)
    if fold(kind).startswith("note"):
        notes[PRIVATE_NOTES] += 1
        return None
    if fold(kind) not in _SAID and role != "user" and not (role := options.roles.get(fold(kind), "")):
        raise BadRecord(
            f"it has text in a part of the type {quoted(kind)}, which the customer may not have seen. "
            f"Give --role {fold(kind)}=assistant if they did, or else --role {fold(kind)}=skip"
        )
    return {"role": role, "content": text, "attachments": files or []}


class _Text(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.pieces: list[str] = []
        self._link = ""

    @classmethod
    def of(cls, body: str) -> str:
        """A body is HTML, unless it was asked for as plain text. There, "<" is only a sign."""
        if not re.match(r"\s*<(p|div|h[1-6]|ul|ol|pre|br|img|a)\b", body):
            return body
        parser = cls()
        parser.feed(body)
        parser.close()
        return re.sub(r"\n{2,}", "\n", "".join(parser.pieces)).strip()

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.pieces.append("\n" if tag in _BLOCKS else "[attachment]" if tag == "img" else "")
        if tag == "a":
            self._link = dict(attrs).get("href") or ""

    def handle_endtag(self, tag: str) -> None:
        if tag == "a" and self.pieces and self._link not in self.pieces[-1]:
            self.pieces.append(f" ({self._link})")

    def handle_data(self, data: str) -> None:
        self.pieces.append(data)

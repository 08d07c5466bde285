"""OpenTelemetry's spans for generative AI, as OTLP's JSON or as an SDK prints them."""

import json
import re
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime
from itertools import groupby
from typing import Any

from turnlane.core.jsonio import Json, clean, dumps
from turnlane.transcripts.exports.posts import Gathered, objects_in
from turnlane.transcripts.exports.span_joining import Span, joined
from turnlane.transcripts.fields import id_text
from turnlane.transcripts.names import ReadOptions
from turnlane.transcripts.problems import BadRecord, UnreadableFile, quoted

_CONVERSATION_IDS = ("gen_ai.conversation.id", "session.id")
_NOT_CONVERSATION = ("execute_tool", "embeddings", "retrieval", "create_agent")
# How instrumentations wrote messages before the conventions had an attribute for them.
_NUMBERED = re.compile(r"gen_ai\.(prompt|completion)\.(\d{1,6})\.(?:tool_calls\.(\d{1,6})\.)?(\w+)")


def spans_in(record: Any) -> list[Json] | None:
    """The spans in a record, each with its attributes as an object.

    None if it is neither a span nor a batch of them.
    """
    match record:
        case {"resourceSpans": list(resources)} | {"resource_spans": list(resources)}:
            scopes = (
                each
                for one in objects_in(resources)
                for each in objects_in(one.get("scopeSpans") or one.get("scope_spans"))
            )
            found = [span for scope in scopes for span in objects_in(scope.get("spans"))]
        case {"attributes": dict() | list()} if _trace_of(record):
            found = [record]
        case _:
            return None
    return [span | {"attributes": _attributes(span.get("attributes"))} for span in found]


class Spans:
    def __init__(
        self, db: sqlite3.Connection, options: ReadOptions, notes: Counter[str], pause: Callable[[], None]
    ) -> None:
        self._db, self._options, self._notes, self._pause = db, options, notes, pause
        self._count = 0
        db.execute("CREATE TABLE spans (trace, id, start, conversation, source, line, body)")
        db.execute("CREATE TABLE traces (trace PRIMARY KEY, conversation)")

    def add(self, source: int, line: int, span: Json) -> None:
        attributes, trace, given = span["attributes"], _trace_of(span), self._options.id_field
        own_id = id_text(span.get("spanId") or span.get("span_id") or _context(span).get("span_id"))
        said = _said(attributes, self._notes)
        self._count += 1
        named = (id_text(attributes.get(name)) for name in ([given] if given else _CONVERSATION_IDS))
        if (
            conversation := f"{trace}-{own_id or self._count}"
            if given == "span"
            else next(filter(None, named), "")
        ):
            # Often only a trace's outermost span names the conversation.
            self._db.execute("INSERT OR IGNORE INTO traces VALUES (?, ?)", (trace, conversation))
        if not (said["input"] or said["output"]):
            self._notes["spans with no messages were left out"] += 1
            return
        row = (trace, own_id or self._count, _start_of(span), conversation, source, line, dumps(said))
        self._db.execute("INSERT INTO spans VALUES (?, ?, ?, ?, ?, ?, ?)", row)

    def conversations(self) -> Iterator[Gathered]:
        if self._count and not self._db.execute("SELECT 1 FROM spans").fetchone():
            raise UnreadableFile(
                "none of its spans has gen_ai.input.messages. Turn on the capture of message content."
            )
        rows = self._db.execute(
            "SELECT coalesce(nullif(s.conversation, ''), t.conversation) AS name, trace, source, line, body "
            "FROM spans s LEFT JOIN traces t USING (trace) "
            "GROUP BY trace, id ORDER BY coalesce(name, trace), start, s.rowid"
        )
        for (name, trace), group in groupby(rows, lambda row: (row[0], not row[0] and row[1])):
            self._pause()
            own = list(group)
            try:
                if not name and (given := self._options.given("id")):
                    raise BadRecord(
                        f"no span of its trace has the attribute {quoted(given)} to use as its id"
                    )
                if not name:
                    self._notes[
                        "traces with no conversation id (--id-field) were each read as a conversation"
                    ] += 1
                spans = [Span(row[1], **json.loads(row[4])) for row in own]
                record: Json | BadRecord = {"id": name or trace, **joined(spans, self._options, self._notes)}
            except BadRecord as error:
                record = error
            yield Gathered(own[0][2], own[0][3], record)


def _said(attributes: Json, notes: Counter[str]) -> Json:
    operation = attributes.get("gen_ai.operation.name")
    if operation in _NOT_CONVERSATION:
        return {"input": [], "output": []}
    numbered = _numbered(attributes)
    output = _listed(attributes, "gen_ai.output.messages") or numbered["completion"]
    # Several that each have a finish_reason are choices. Turnlane's own spans give it to each message of one reply.
    if operation != "invoke_agent" and len(output) > 1 and all(_is_choice(each) for each in output):
        notes["further choices of a model were left out"] += len(output) - 1
        output = output[:1]
    return {
        "is_agent": operation in ("invoke_agent", "invoke_workflow"),
        "system": _parsed(attributes.get("gen_ai.system_instructions")),
        "tools": _parsed(attributes.get("gen_ai.tool.definitions")),
        "input": _listed(attributes, "gen_ai.input.messages") or numbered["prompt"],
        "output": output,
    }


def _is_choice(message: Any) -> bool:
    return isinstance(message, dict) and message.get("role") == "assistant" and "finish_reason" in message


def _listed(attributes: Json, name: str) -> list[Any]:
    value = _parsed(attributes.get(name)) or []
    if isinstance(value, str):
        raise BadRecord(
            f"its {quoted(name)} is not a JSON list of messages. A limit on attributes may have cut it short"
        )
    return value if isinstance(value, list) else [value]


def _parsed(value: Any) -> Any:
    with suppress(ValueError, RecursionError):
        return (
            clean(json.loads(value)) if isinstance(value, str) and value.lstrip()[:1] in ("[", "{") else value
        )
    return value


def _numbered(attributes: Json) -> dict[str, list[Json]]:
    messages: dict[tuple[str, int], Json] = defaultdict(dict)
    calls: dict[tuple[str, int, int], Json] = defaultdict(dict)
    for name, value in attributes.items():
        if found := _NUMBERED.fullmatch(name):
            message = messages[found[1], int(found[2])]
            (calls[found[1], int(found[2]), int(found[3])] if found[3] else message)[found[4]] = value
    for (side, number, _), call in sorted(calls.items()):
        messages[side, number]["tool_calls"] = [*objects_in(messages[side, number].get("tool_calls")), call]
    return {
        side: [each for key, each in sorted(messages.items()) if key[0] == side]
        for side in ("prompt", "completion")
    }


def _attributes(given: Any) -> Json:
    if isinstance(given, dict):
        return given
    return {str(each.get("key")): _value(each.get("value")) for each in objects_in(given)}


def _value(typed: Any) -> Any:
    match typed:
        case {"arrayValue": dict(inner)}:
            return [_value(each) for each in objects_in(inner.get("values"))]
        case {"kvlistValue": dict(inner)}:
            return _attributes(inner.get("values"))
        case {"intValue": str(digits)} if re.fullmatch(r"-?[0-9]{1,19}", digits):
            return int(digits)
    return next(iter(typed.values()), None) if isinstance(typed, dict) else typed


def _context(span: Json) -> Json:
    return context if isinstance(context := span.get("context"), dict) else {}


def _trace_of(span: Json) -> str:
    return id_text(span.get("traceId") or span.get("trace_id") or _context(span).get("trace_id"))


def _start_of(span: Json) -> float:
    start = str(span.get("startTimeUnixNano") or span.get("start_time_unix_nano") or span.get("start_time"))
    with suppress(ValueError, OverflowError):
        return int(start) / 1e9 if start.isdecimal() else datetime.fromisoformat(start).timestamp()
    return 0

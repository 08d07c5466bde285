"""The parts of a message, as each program writes them, read into text, images, calls and results."""

import json
from collections import Counter
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from turnlane.core.jsonio import Json, clean, dumps
from turnlane.transcripts.fields import key_of, leave_out, take, take_text
from turnlane.transcripts.messages.attachments import attachment
from turnlane.transcripts.names import fold
from turnlane.transcripts.problems import REASONING, BadRecord, quoted

# A part's type, or its one telling key, folded.
_TYPES = {
    "text": "text inputtext outputtext textcontent refusal userprompt message parts citationscontent",
    "system": "systemprompt",
    "reasoning": "thinking redactedthinking reasoning reasoningcontent textreasoning think thought",
    "call": "tooluse toolcall functioncall servertooluse servertoolcall mcptooluse builtintoolcall "
    "functioncallcontent toolinvocation dynamictool",
    "result": "toolresult toolreturn toolresponse functionresponse functionresult functioncalloutput "
    "servertoolresult mcptoolresult websearchtoolresult builtintoolreturn retryprompt retryfeedback "
    "functionresultcontent toolcallresponse",
    "attachment": "image imageurl inputimage imagefile inlinedata filedata binary file inputfile document "
    "documenturl textplain audio audiourl inputaudio video videourl uploadedfile imagecontent blob uri",
}
_KINDS = {name: kind for kind, names in _TYPES.items() for name in names.split()}
_TEXT = "text value content parts refusal"
_CALL_ID = "toolcallid tooluseid callid"
_NAME = "name toolname functionname"
_LEFT_OUT = "values of the part field"


class Piece(NamedTuple):
    kind: Literal["text", "system", "media", "call", "result", "pointer", "unknown"]
    value: Any


def kind_of(part: Json) -> tuple[str, str | None]:
    """The part's type as the file has it, and what that means here, if anything."""
    if key := _type_key(part):
        name = str(part[key])
        if name.startswith("tool-") and "toolCallId" in part and "state" in part:
            # The AI SDK's type is the tool's name, and the part holds both call and result.
            return name, "call"
    else:
        name = next((key for key in part if fold(key) in _KINDS and part[key] is not None), "")
    return name, "reasoning" if part.get("thought") is True else _KINDS.get(fold(name))


def _type_key(part: Json) -> str | None:
    # These two may also hold a media type.
    vague = key_of(part, "blocktype contenttype")
    return key_of(part, "partkind type kind") or (vague if vague and "/" not in str(part[vague]) else None)


def pieces(content: Any, notes: Counter[str]) -> Iterator[Piece]:
    if isinstance(content, list):
        for part in content:
            yield from pieces(part, notes)
    elif isinstance(content, dict):
        yield from _part(content, notes)
    elif content is not None:
        yield Piece("text", as_text(content))


def _part(part: Json, notes: Counter[str]) -> Iterator[Piece]:
    name, kind = kind_of(part)
    if kind == "reasoning":
        notes[REASONING] += 1
        return
    if part == {"type": "step-start"}:
        return
    if kind is None:
        if name and (key := key_of(part, "text content")) and isinstance(part[key], str):
            raise BadRecord(
                f"has text in a part of the unknown type {quoted(name)}. If that was not said, give "
                f"--ignore-field {quoted(name)}"
            )
        notes[f"parts of the unknown type {quoted(name or next(iter(part), ''))} were left out"] += 1
        yield Piece("unknown", part)
        return
    rest = dict(part)
    rest.pop(_type_key(rest) or "", None)
    if isinstance(rest.get(holder := "toolInvocation" if name == "tool-invocation" else name), dict):
        rest = _merged(rest, holder, notes)
    if kind == "attachment":
        yield Piece(*attachment(name, rest, notes))
    elif kind == "call":
        if name.startswith("tool-") and "state" in rest:
            rest.setdefault("toolName", name.removeprefix("tool-"))
        yield from call_pieces(rest, notes)
        return
    elif kind == "result":
        yield _result(name, rest, notes)
    elif key_of(rest, _TEXT) is None and not any(fold(key) in _TEXT.split() for key in rest):
        yield Piece("unknown", part)
    else:
        for piece in pieces(take(rest, _TEXT), notes):
            yield Piece("system", piece.value) if (kind, piece.kind) == ("system", "text") else piece
    leave_out(rest, notes, _LEFT_OUT)


def _merged(rest: Json, key: str, notes: Counter[str]) -> Json:
    inner: Json = rest.pop(key)
    leave_out({name: rest[name] for name in inner if rest.get(name, inner[name]) != inner[name]}, notes)
    return rest | inner


def call_pieces(value: Any, notes: Counter[str]) -> Iterator[Piece]:
    """A call or a list of calls, perhaps written as JSON text. Some programs put the result in the call."""
    try:
        calls = clean(json.loads(value.strip() or "[]")) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        raise BadRecord('has a tool call that is not JSON such as {"name": "f", "arguments": {}}') from None
    for call in calls if isinstance(calls, list) else [calls] if calls else []:
        rest = dict(call) if isinstance(call, dict) else {}
        rest.pop("type", None)
        if isinstance(rest.get("function"), dict):
            rest = _merged(rest, "function", notes)
        if name := take_text(rest, _NAME):
            call_id = take_text(rest, f"{_CALL_ID} id")
            arguments = take(rest, "arguments args input parameters toolkwargs")
            yield Piece("call", tool_call(call_id, name, arguments))
            if key := next((key for key in ("output", "result", "errorText") if key in rest), None):
                yield Piece("result", result(call_id, name, rest.pop(key), notes))
        elif inner := take(rest, _TEXT):
            yield from call_pieces(inner, notes)
        else:
            raise BadRecord("has a tool call with no name")
        leave_out(rest, notes, _LEFT_OUT)


def tool_call(call_id: Any, name: Any, arguments: Any) -> Json:
    text = "{}" if arguments is None else as_text(arguments)
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": text}}


def _result(type_name: str, rest: Json, notes: Counter[str]) -> Piece:
    name, call_id = take_text(rest, _NAME), take_text(rest, f"{_CALL_ID} id")
    names = ("content", "output", "response", "result", "Result", "value", "text")
    keys = [key for key in names if key in rest]
    content = rest.pop(next((key for key in keys if rest[key]), keys[0])) if keys else None
    if type_name == "tool-result" and isinstance(content, dict) and content.keys() == {"type", "value"}:
        content = content["value"]
    if fold(type_name).startswith("retry") and not name:
        # The framework's own request for another answer, which no person wrote.
        return Piece("system", as_text(content))
    return Piece("result", result(call_id, name, content, notes))


def result(call_id: str, name: Any, content: Any, notes: Counter[str]) -> Json:
    """Make the fields of a tool's result.

    A tool's answer is text, a list of parts, or any JSON of its own, which is kept whole.
    """
    if isinstance(content, list) and content and all(map(_is_result_part, content)):
        found = list(pieces([dumps(part["json"]) if "json" in part else part for part in content], notes))
        if images := sum(piece.kind == "media" for piece in found):
            notes["parts of tool results that are not text were left out"] += images
        content = "\n".join(piece.value for piece in found if piece.kind == "text")
    return {"tool_call_id": call_id, "name": name, "content": as_text(content)}


def _is_result_part(part: Any) -> bool:
    match part:
        case {"json": _}:
            return set(part) <= {"json", "type"}
        case {"type": "text" | "input_text" | "output_text"}:
            return isinstance(part.get("text", part.get("value")), str)
        case {"block_type": "text", "text": str()} | {"block_type": "image"}:
            return True
        case {"type": "image" | "image_url" | "input_image"}:
            return True
    return isinstance(part, dict) and list(part) in (["text"], ["image"], ["document"])


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else "" if value is None else dumps(value)

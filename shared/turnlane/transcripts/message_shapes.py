"""Messages as other programs write them, turned into OpenAI's chat format."""

import json
import re
from collections import Counter
from typing import Any

from turnlane.core.jsonio import Json, clean, dumps
from turnlane.core.messages import Message, message_problem, open_tool_calls, text_of
from turnlane.transcripts.content_blocks import from_blocks, has_blocks, tool_call
from turnlane.transcripts.names import ReadOptions, fold
from turnlane.transcripts.problems import BadRecord, quoted

# Programs put these in the user's role, but no person wrote them.
_HIDDEN = re.compile(r"\s*<system-reminder>(?:(?!</system-reminder>).)*</system-reminder>\s*", re.DOTALL)
_TOOL_RESPONSE = re.compile(r"\s*<tool_response>(.*)</tool_response>\s*", re.DOTALL)
_CHAT_FIELDS = {"toolcalls": "tool_calls", "toolcallid": "tool_call_id", "functioncall": "function_call"}


def role_field(item: Json, options: ReadOptions) -> str | None:
    """Where both `sender` (a name) and `type` (a role) are given, the one that holds a role."""
    fields = options.fields("role", item)
    known = (name for name in fields if options.role(_role_name(item[name])))
    return next(known, fields[0] if fields else None)


def _role_name(value: Any) -> str:
    return str(value.get("role") if isinstance(value, dict) else value)


class MessageList:
    """Builds one conversation's messages, and pairs tool results that have no id with their calls."""

    def __init__(self, options: ReadOptions, notes: Counter[str]) -> None:
        self.messages: list[Message] = []
        self._options, self._notes = options, notes
        self._calls = 0

    def add(self, item: Any) -> None:
        for message in self._convert(item):
            if isinstance(calls := message.get("tool_calls"), list):
                message["tool_calls"] = [self._call(call) for call in calls]
            if message["role"] == "tool" and not message.get("tool_call_id"):
                message["tool_call_id"] = self._call_to_answer(message)
            if problem := message_problem(message):
                raise BadRecord(problem)
            self.messages.append(message)

    def _convert(self, item: Any) -> list[Message]:
        if not isinstance(item, dict):
            raise BadRecord("is not an object with a role and content")
        role, content, rest = self._take_apart(item)
        if role == "call":
            return [{**rest, "role": "assistant", "content": None, "tool_calls": _calls_in(content)}]
        if rest.get("function_call"):
            rest["tool_calls"] = _calls_in(rest.pop("function_call"))
        elif isinstance(rest.get("tool_calls"), str):
            rest["tool_calls"] = _calls_in(rest["tool_calls"])
        if isinstance(content, list) and content and all(isinstance(part, str | dict) for part in content):
            content = [_part(part) for part in content]
            if has_blocks(content):
                return [self._unmask(message) for message in from_blocks(role, content, self._notes)]
        if isinstance(content, int | float) or (role == "tool" and not _is_content(content)):
            content = dumps(content)
        return [self._unmask({"role": role, "content": content, **rest})]

    def _take_apart(self, item: Json) -> tuple[str, Any, Json]:
        if (role_key := role_field(item, self._options)) is None:
            raise BadRecord("has no role. Name its field with --role-field")
        name = _role_name(item[role_key])
        if not name.strip():
            raise BadRecord("has an empty role")
        if (role := self._options.role(name)) is None:
            raise BadRecord(f"has the unknown role {quoted(name)}. Say which it is, as in --role NAME=user")
        keys = self._options.fields("content", item)
        content_key = next((key for key in keys if item[key]), keys[0] if keys else None)
        rest = {_CHAT_FIELDS.get(fold(key), key): value for key, value in item.items()}
        for key in (role_key, content_key, "role", "content"):
            rest.pop(key or "content", None)
        if content_key is None and not rest.keys() & {"tool_calls", "function_call", "refusal"}:
            raise BadRecord("has no content. Name its field with --content-field")
        return role, item[content_key] if content_key else None, rest

    def _unmask(self, message: Message) -> Message:
        if message["role"] != "user":
            return message
        text = text_of(message)
        if message.get("isMeta") is True or _HIDDEN.fullmatch(text):
            self._notes["hidden instructions in the user's role became system messages"] += 1
            return {"role": "system", "content": text}
        if (result := _TOOL_RESPONSE.fullmatch(text)) and self.messages:
            return {"role": "tool", "content": result[1].strip()}
        return message

    def _call(self, call: Any) -> Any:
        if not isinstance(call, dict) or not isinstance(function := call.get("function", call), dict):
            return call
        self._calls += 1
        arguments = function.get("arguments", function.get("args"))
        shaped = tool_call(call.get("id") or f"call_{self._calls}", function.get("name"), arguments)
        return call | shaped if "function" in call else shaped

    def _call_to_answer(self, result: Message) -> str:
        # Looking back further would make a long run of results quadratic.
        if waiting := open_tool_calls(self.messages[-129:]):
            return waiting[0]
        # Model servers refuse a result that follows no call.
        self._notes["tool results with no call were given one"] += 1
        call = self._call({"name": str(result.get("name") or "tool")})
        self.messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
        return str(call["id"])


def _part(part: str | Json) -> Json:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    return {"type": "text", **part} if "text" in part else part


def _is_content(content: Any) -> bool:
    return message_problem({"role": "user", "content": content}) is None


def _calls_in(value: Any) -> list[Any]:
    try:
        calls = clean(json.loads(value)) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        raise BadRecord('is a tool call, but not JSON such as {"name": "f", "arguments": {}}') from None
    return calls if isinstance(calls, list) else [calls]

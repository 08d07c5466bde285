"""Builds one conversation's messages, and pairs tool results with their calls."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from itertools import chain
from typing import Any

from turnlane.core.jsonio import Json
from turnlane.core.messages import Message, message_problem, open_tool_calls, text_of
from turnlane.core.triggers import is_event
from turnlane.transcripts.fields import key_of, leave_out
from turnlane.transcripts.messages.content_blocks import tool_call
from turnlane.transcripts.messages.doubts import check_was_said, kinds_of
from turnlane.transcripts.messages.message_shapes import chat_messages, is_chat_message
from turnlane.transcripts.messages.replies import REPLY, take_reply
from turnlane.transcripts.messages.speakers import role_field, role_name, role_of
from turnlane.transcripts.messages.unsaid import unsaid_marks
from turnlane.transcripts.names import ReadOptions, fold
from turnlane.transcripts.problems import BadRecord

# Programs put these in the user's role, but no person wrote them.
_HIDDEN = re.compile(r"\s*<system-reminder>(?:(?!</system-reminder>).)*</system-reminder>\s*", re.DOTALL)
_TOOL_RESPONSE = re.compile(r"\s*<tool_response>(.*)</tool_response>\s*", re.DOTALL)
_NEXT_RESPONSE = re.compile(r"</tool_response>\s*<tool_response>")
# Looking back further for a result's call would make a long run of results quadratic.
_LOOK_BACK = 129


class MessageList:
    def __init__(
        self, items: Iterable[Any], options: ReadOptions, notes: Counter[str], *, is_row: bool = False
    ) -> None:
        """`items` are those that will be added, unwrapped."""
        records = [item for item in items if isinstance(item, dict)]
        names = {fold(role_name(item, role_field(item, options))) for item in records}
        if "usr" in names:
            # Only beside "usr" is it clear that "sys" is the one who replies.
            options = replace(options, roles={"sys": "assistant", **options.roles})
        self.messages: list[Message] = []
        self._options, self._notes, self._is_row = options, notes, is_row
        # A mark that the user's messages have too, such as `private`, is about the whole conversation.
        self._common_marks = {
            mark for item in records for mark in unsaid_marks(item) if role_of(item, options) == "user"
        }
        self._users_kinds = {
            fold(kind)
            for item in records
            for kind in kinds_of(item).values()
            if role_of(item, options) == "user"
        }
        # Whether a message in the system's role has followed the user's. A hidden instruction does not count.
        self._has_late_system = False
        self._calls = 0
        self._called: dict[str, str] = {}
        # A reply that the last user message had beside it. It counts unless a message of its own follows.
        self._beside: Json = {}

    def add(self, item: Any) -> None:
        options = self._options
        if isinstance(item, dict) and (self._beside or len(item) > 2) and not options.keeps_chat_messages:
            if (role := role_of(item, options)) == "user":
                self._add_beside()
                if (key := key_of(item, REPLY)) and key not in options.fields("content", item):
                    item = dict(item)
                    beside = {key: item.pop(key)}
                    self._add(item, options)
                    self._beside = beside
                    return
            elif role == "assistant" and not (key_of(item, "toolcalls functioncall") or self._unsaid(item)):
                leave_out(self._beside, self._notes)
                self._beside = {}
        self._add(item, options)

    def add_reply(self, rest: Json) -> None:
        """Takes a reply out of `rest`, if the messages so far wait for one."""
        last = self.messages[-1] if self.messages else {"role": "assistant"}
        if last["role"] != "assistant":
            for item in take_reply(rest, self._notes):
                self._add(item, ReadOptions(roles=self._options.roles))

    def _add_beside(self) -> None:
        beside, self._beside = self._beside, {}
        try:
            self.add_reply(beside)
        except BadRecord:
            self._notes["replies beside their request that could not be read were left out"] += 1
        leave_out(beside, self._notes)

    def _add(self, item: Any, options: ReadOptions) -> None:
        if not isinstance(item, dict):
            raise BadRecord("is not an object with a role and content")
        if as_sent := self._options.keeps_chat_messages and is_chat_message(item):
            converted = [{"content": None, **item}]
        elif note := self._unsaid(item):
            self._notes[note] += 1
            return
        else:
            converted = chat_messages(item, options, self._notes, is_row=self._is_row)
            if len(item) > 2 and role_of(item, options) == "assistant" and any(map(_is_reply, converted)):
                check_was_said(item, self._users_kinds, options)
            if (
                any(each["role"] == "system" and not is_event(each) for each in converted)
                and role_of(item, options) == "system"
            ):
                self._has_late_system |= bool(self.messages) and self.messages[-1]["role"] == "user"
        for message in chain.from_iterable(map(self._unmask, converted)):
            for call in message.get("tool_calls") or ():
                self._calls += 1
                call["id"] = call["id"] or f"call_{self._calls}"
                self._called[call["id"]] = call["function"]["name"]
            if message["role"] == "tool" and not (as_sent and message.get("tool_call_id")):
                self._pair(message, keeps_name="name" in item and not self._is_row)
            if problem := message_problem(message):
                raise BadRecord(problem)
            last = self.messages[-1] if self.messages else {}
            if last.get("tool_calls") and message.get("tool_calls") and not (message["content"] or as_sent):
                # Calls made together are often listed one by one, ahead of all their results.
                last["tool_calls"] += message["tool_calls"]
            else:
                self.messages.append(message)

    def finished(self) -> list[Message]:
        self._add_beside()
        roles = [message["role"] for message in self.messages]
        if empty := sum(
            not (m["content"] or m.get("tool_calls") or m["role"] == "tool") for m in self.messages
        ):
            self._notes[
                "messages have no text; if it is in another field, name that with --content-field"
            ] += empty
        if self._has_late_system and "assistant" not in roles and "system" not in self._options.roles:
            raise BadRecord(
                'it has no replies, but "system" answers the user. Give --role system=assistant if those are the '
                "replies, or else --role system=system"
            )
        return self.messages

    def _unsaid(self, item: Json) -> str | None:
        if self._options.roles and "skip" in map(self._options.role, kinds_of(item).values()):
            return "messages of a role to skip were left out"
        notes = [note for mark, note in unsaid_marks(item).items() if mark not in self._common_marks]
        return notes[0] if notes and role_of(item, self._options) == "assistant" else None

    def _unmask(self, message: Message) -> list[Message]:
        if message["role"] != "user" and (message["role"] != "tool" or message.get("tool_call_id")):
            return [message]
        text = text_of(message)
        if message["role"] == "user" and (message.get("isMeta") is True or _HIDDEN.fullmatch(text)):
            self._notes["hidden instructions in the user's role became system messages"] += 1
            return [{"role": "system", "content": text}]
        if (result := _TOOL_RESPONSE.fullmatch(text)) and self.messages:
            named = {"name": message.get("name")} if message["role"] == "tool" else {}
            return [
                {"role": "tool", "content": each.strip(), **named} for each in _NEXT_RESPONSE.split(result[1])
            ]
        return [message]

    def _pair(self, result: Message, *, keeps_name: bool) -> None:
        name, call_id = result.pop("name", None), result.pop("tool_call_id", None)
        answered = call_id if call_id in self._called else self._call_to_answer(name, call_id)
        if keeps_name and name:
            result["name"] = name
        elif name and name != self._called[answered]:
            self._notes["names of tool results that differ from their call's were left out"] += 1
        if call_id and call_id != answered:
            self._notes["ids of tool results that match no call's were left out"] += 1
        result["tool_call_id"] = answered

    def _call_to_answer(self, name: str | None, call_id: str | None) -> str:
        if waiting := open_tool_calls(self.messages[-_LOOK_BACK:]):
            return next((each for each in waiting if self._called[each] == name), waiting[0])
        # Model servers refuse a result that follows no call.
        self._notes["tool results with no call were given one"] += 1
        self._calls += 1
        call_id = call_id or f"call_{self._calls}"
        self._called[call_id] = name or "tool"
        call = tool_call(call_id, self._called[call_id], None)
        self.messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
        return call_id


def _is_reply(message: Message) -> bool:
    return message["role"] == "assistant" and bool(text_of(message)) and not message.get("tool_calls")

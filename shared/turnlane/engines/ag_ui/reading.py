"""Acting on the events of one run: its text, its calls and its state."""

from typing import Any

import jsonpatch
from ag_ui import core as events
from pydantic import BaseModel

from turnlane.core.jsonio import Json, clean, copy_json
from turnlane.engines.ag_ui.dialect import result_text
from turnlane.engines.ag_ui.own_calls import OwnCalls
from turnlane.engines.ag_ui.remote import broken
from turnlane.engines.ag_ui.thread import Thread
from turnlane.engines.running import RunningAttempt
from turnlane.engines.steps.rows import new_step
from turnlane.engines.steps.transcript import new_call

MAX_CALLS = 1000


def as_json(model: BaseModel) -> Any:
    return clean(model.model_dump(mode="json", by_alias=True, exclude_none=True))


class Reading:
    def __init__(
        self, run: RunningAttempt, thread: Thread, own: OwnCalls, offered: set[str], quiet: bool
    ) -> None:
        self._run, self._thread, self._own, self._offered, self._quiet = run, thread, own, offered, quiet
        self._known = {each["id"] for each in thread.messages}
        thread.begin_run()
        # The assistant's text since its last call, in pieces, by message.
        self._said: dict[str, list[str]] = {}
        # The calls whose arguments are still coming: each with those so far, and its message's id.
        self._unfinished: dict[str, tuple[Json, list[str], str | None]] = {}
        # What a chunk with no id belongs to, by its kind of event.
        self._latest: dict[type, str] = {}
        self._calls = 0
        # The calls of tools that the run was offered, which it leaves to Turnlane.
        self.left: dict[str, Json] = {}
        self._state: Any = copy_json(run.turn.state)
        self._has_new_result = False

    def take_texts(self) -> list[str]:
        texts, self._said = ["".join(pieces) for pieces in self._said.values()], {}
        return [text for text in texts if text.strip()]

    def take(self, event: Any) -> None:
        if not isinstance(event, events.ToolCallChunkEvent):
            self._end_chunks()
        match event:
            case events.TextMessageContentEvent() | events.ReasoningMessageContentEvent():
                self._write(event.message_id, event)
            case events.TextMessageStartEvent() | events.ReasoningMessageStartEvent():
                self._thread.open(event.message_id, event.role or "assistant")
            case events.TextMessageChunkEvent():
                self._write(self._open_chunk(event, event.role or "assistant"), event)
            case events.ReasoningMessageChunkEvent():
                self._write(self._open_chunk(event, "reasoning"), event)
            case events.ReasoningEncryptedValueEvent():
                self._thread.seal(event.entity_id, event.encrypted_value)
            case events.ToolCallStartEvent():
                self._begin_call(event)
            case events.ToolCallArgsEvent():
                self._arguments(event.tool_call_id).append(event.delta)
            case events.ToolCallEndEvent():
                self._end_call(event.tool_call_id)
            case events.ToolCallChunkEvent():
                self._add_chunk(event)
            case events.ToolCallResultEvent():
                self._add_result(event.message_id, event.tool_call_id, as_json(event)["content"])
            case events.MessagesSnapshotEvent():
                self._replace_messages([as_json(each) for each in event.messages])
            case events.StateSnapshotEvent():
                self._set_state(event.snapshot or {})
            case events.StateDeltaEvent():
                self._patch_state(event)
            case events.RunFinishedEvent() if self._unfinished:
                raise broken("RUN_FINISHED out of order: a tool call has not been ended")

    def keep_state(self, *, as_step: bool) -> None:
        """Copy the remote agent's state into the turn's.

        With `as_step` it is saved at once: a call that has run is not made again, so what it did to the state must
        outlast the attempt.
        """
        run, ledger = self._run, self._run.ledger
        if self._state == run.turn.state:
            return
        if not as_step:
            run.turn.state = copy_json(self._state)
            return
        name = f"state {run.attempt.id} {run.attempt.attempt}"
        with ledger.running(new_step(run, "step", "state", ledger.key(name, ledger.count(name)))):
            run.turn.state = copy_json(self._state)

    def show_unfinished(self) -> None:
        """Record the calls that were half written when the stream was cut. The remote agent may still make them."""
        for call_id in list(self._unfinished):
            self._end_call(call_id)

    def _open_chunk(self, event: Any, role: str) -> str:
        message_id: str = event.message_id or self._latest.get(type(event), "")
        self._latest[type(event)] = message_id
        if message_id:
            self._thread.open(message_id, role)
        return message_id

    def _write(self, message_id: str, event: Any) -> None:
        message = self._thread.write(message_id, event.delta or "")
        if event.delta and message["role"] == "assistant" and not event.subagent_run_id:
            self._say(message_id, event.delta)

    def _say(self, message_id: str, text: str) -> None:
        if self._quiet or self._run.hooks.cancelled:
            return
        if message_id not in self._said:
            self._run.end_message()
        self._said.setdefault(message_id, []).append(self._run.stream(text))

    def _begin_call(self, event: Any) -> None:
        if event.tool_call_id in self._unfinished or not (event.tool_call_id and event.tool_call_name):
            raise broken("a tool call out of order: it has no id or name, or was started twice")
        call = new_call(event.tool_call_name, "", event.tool_call_id)
        self._unfinished[call["id"]] = call, [], event.parent_message_id

    def _arguments(self, call_id: str) -> list[str]:
        if call_id not in self._unfinished:
            raise broken("a part of a tool call out of order: the call has not been started")
        return self._unfinished[call_id][1]

    def _add_chunk(self, event: events.ToolCallChunkEvent) -> None:
        if (call_id := event.tool_call_id or self._latest.get(type(event), "")) not in self._unfinished:
            self._end_chunks()
            self._begin_call(event)
        self._latest[type(event)] = call_id
        self._arguments(call_id).append(event.delta or "")

    def _end_chunks(self) -> None:
        if call_id := self._latest.pop(events.ToolCallChunkEvent, None):
            self._end_call(call_id)

    def _end_call(self, call_id: str) -> None:
        arguments = "".join(self._arguments(call_id))
        call, _, parent_id = self._unfinished.pop(call_id)
        call["function"]["arguments"] = arguments or "{}"
        # A run that resumes may show its call again.
        if not self._own.is_resumed(call_id):
            self._thread.add_call(clean(call), parent_id)
            self._note_call(clean(call))

    def _note_call(self, call: Json) -> None:
        if (count := self._calls + 1) > MAX_CALLS:
            raise broken(f"more than {MAX_CALLS:,} tool calls in one run")
        self._calls = count
        if call["function"]["name"] in self._offered:
            self.left[call["id"]] = call
        else:
            self._own.begin(call, "\n\n".join(self.take_texts()) or None)

    def _add_result(self, message_id: str, call_id: str, content: Any) -> None:
        if call_id in self._unfinished:
            self._end_call(call_id)
        if not self._thread.has_call(call_id):
            raise broken("a tool's result out of order: its call has not been shown")
        self._thread.add_result(message_id, call_id, content)
        self._note_result(call_id, content)

    def _note_result(self, call_id: str, content: Any) -> None:
        if call := self.left.pop(call_id, None):
            # The remote agent has answered it after all, as when it finds fault with the arguments.
            self._own.begin(call)
        self._has_new_result |= call_id in self._own.running
        self._own.end(call_id, result_text(content))

    def _replace_messages(self, messages: list[Json]) -> None:
        """Take a snapshot of the thread, and act on what is new after the user's last message.

        A server may show a call, a result or its reply only in a snapshot.
        """
        asked = max((at for at, each in enumerate(messages) if each["role"] == "user"), default=-1)
        new = [each for each in messages[asked + 1 :] if each["id"] not in self._known]
        for message in new:
            for call in message.get("toolCalls") or ():
                if not self._thread.has_call(call["id"]):
                    self._note_call(
                        new_call(call["function"]["name"], call["function"]["arguments"], call["id"])
                    )
            if message["role"] == "tool":
                self._note_result(message["toolCallId"], message["content"])
        self._thread.replace(messages)
        last = new[-1] if new else {}
        reply = last.get("content") if last.get("role") == "assistant" and not last.get("toolCalls") else None
        if reply and ["".join(pieces) for pieces in self._said.values()][-1:] != [reply]:
            self._said = {}
            self._say(last["id"], reply)

    def _patch_state(self, event: events.StateDeltaEvent) -> None:
        operations = [each.model_dump(mode="json", by_alias=True) for each in event.delta]
        try:
            self._set_state(jsonpatch.apply_patch(self._state, operations, in_place=True))
        except (jsonpatch.JsonPatchException, jsonpatch.JsonPointerException, TypeError):
            raise broken("a STATE_DELTA that does not fit the state") from None

    def _set_state(self, state: Any) -> None:
        if not isinstance(state, dict):
            raise broken("a state that is not a JSON object")
        self._state = state
        if self._has_new_result and not self._run.hooks.cancelled:
            self._has_new_result = False
            self.keep_state(as_step=True)

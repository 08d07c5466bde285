"""One attempt's tool calls, on their way through the gate."""

import threading
from collections.abc import Callable, Iterable
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, ToolCall, ToolMessage
from langgraph.errors import GraphInterrupt, ParentCommand

from turnlane.core.errors import EngineError
from turnlane.core.jsonio import Json
from turnlane.core.messages import calls_with_results
from turnlane.core.step import StepStatus
from turnlane.engines.failures import EmptyReply
from turnlane.engines.frameworks.langgraph.effects import PLAIN, put_together, take_apart, text_of_result
from turnlane.engines.frameworks.langgraph.messages import (
    FIELD,
    chat_call,
    messages_in,
    stopped_short,
    to_chat,
)
from turnlane.engines.frameworks.langgraph.models import Models
from turnlane.engines.frameworks.langgraph.state import GraphState
from turnlane.engines.running import RunningAttempt
from turnlane.engines.steps.transcript import identity
from turnlane.engines.tools import gate
from turnlane.engines.tools.holding import NeedsApproval
from turnlane.engines.tools.outcomes import ToolError


def paused(where: Iterable[str]) -> EngineError:
    """The error for any pause other than the approval of a tool call."""
    message = (
        f"The graph paused at {', '.join(where)}, and the langgraph engine cannot resume a paused graph. "
        "To have a person approve a tool's calls, use tool_rules or HumanInTheLoopMiddleware."
    )
    return EngineError(message, code="unsupported_pause")


class Tools(BaseCallbackHandler):
    run_inline = raise_error = True
    ignore_llm = ignore_chat_model = ignore_chain = True

    def __init__(self, run: RunningAttempt, models: Models, state: GraphState) -> None:
        self._run, self._models, self._state = run, models, state
        self._lock = threading.Lock()
        self._approved_key: str | None = None
        # The transcript's calls that have not come to a ToolNode yet, by LangChain's id and their identity.
        self._waiting: dict[tuple[str | None, str], list[Json]] = {}
        # Whether each HumanInTheLoopMiddleware wants a person to see the latest call with an id and a tool.
        self.reviewed: dict[tuple[int, str | None, str], bool] = {}

    def is_running_approved(self) -> bool:
        """Whether the step that the caller is within is the approved call's."""
        return self._approved_key is not None and self._run.ledger.parent == self._approved_key

    def answer(self, call: ToolCall, graph_state: object, execute: Callable[[], Any]) -> Any:
        """What a ToolNode gets for `call`. It blocks."""
        run, seen = self._run, messages_in(graph_state)
        parts: list[Json] | None = None

        def run_tool() -> str:
            nonlocal parts
            if known is run.holds.approved:
                self._approved_key = key
            try:
                output = execute()
            except GraphInterrupt as pause:
                if any(_asks_for_approval(each.value) for each in pause.args[0]):
                    raise NeedsApproval from None
                raise paused([f'the tool "{call["name"]}"']) from None
            except ParentCommand as handoff:
                output = handoff.args[0]
            result, parts = take_apart(output, call, seen)
            if parts != PLAIN:
                self._state.save_effect(key, parts, nested)
            if result and result.status == "error":
                raise ToolError(text_of_result(result))
            return text_of_result(result)

        nested = bool(run.ledger.parent)
        known = chat_call(call) if nested else self._listed(call, seen)
        what = identity(known["function"])
        number = run.ledger.count(what) if nested else run.transcript.number(known)
        key = run.ledger.key(what, number)
        asks = known is not run.holds.approved and any(
            wanted for at, wanted in list(self.reviewed.items()) if at[1:] == (call["id"], call["name"])
        )
        text = (
            gate.pass_unlisted(run, known, number, run_tool, asks=asks)
            if nested
            else run.as_shown(gate.pass_through(run, known, run_tool, asks=asks))
        )
        step = run.ledger.earlier(key)
        status = "error" if step and step.status != StepStatus.COMPLETED else "success"
        result = ToolMessage(text, tool_call_id=call["id"], name=call["name"], status=status)
        return put_together(parts or self._state.saved_effect(step) or PLAIN, result, seen)

    def _listed(self, call: ToolCall, seen: list[Any]) -> Json:
        """A message is listed only now, since a call that no ToolNode gets is a structured output."""
        with self._lock:
            if not self._waiting.get(wanted := _name(call)):
                asking = (m for m in reversed(seen) if isinstance(m, AIMessage))
                message = next(asking, None)
                if message is None or wanted not in map(_name, message.tool_calls):
                    message = AIMessage("", tool_calls=[call])
                self._list(message)
            return self._waiting[wanted].pop(0)

    def _list(self, message: AIMessage) -> None:
        """The nth of equal calls is the transcript's nth, even if a later attempt takes another way to it."""
        run = self._run
        if reason := stopped_short(message):
            # LangChain completes arguments that were cut off, and they may lack what matters.
            raise run.stop(EmptyReply(f"The model's tool call was cut short ({reason}).", reason))
        calls = [chat_call(call) for call in message.tool_calls]
        numbers = [run.ledger.count(identity(call["function"])) for call in calls]
        listed = [
            identity(c["function"]) for group in calls_with_results(run.transcript.all()) for c, _ in group
        ]
        if new := [
            c for c, n in zip(calls, numbers, strict=True) if n >= listed.count(identity(c["function"]))
        ]:
            stored = to_chat(message)
            own = stored.get(FIELD, {}) | {"origin": self._models.origins.get(message.tool_calls[0]["id"])}
            run.transcript.add(stored | {"tool_calls": new, FIELD: own})
        for given, call, number in zip(message.tool_calls, calls, numbers, strict=True):
            run.holds.note_place(call, {"origin": self._models.origins.get(given["id"])})
            self._waiting.setdefault(_name(given), []).append(run.transcript.find_nth(call, number))

    def on_tool_start(self, serialized: Json, input_str: str, **_: Any) -> None:
        """Not every tool that a node calls by itself can be found before the graph runs."""
        if self._run.places.is_trial:
            self._run.places.is_blocked |= not self._run.hooks.cancelled
            self._run.hooks.cancel()
            self._run.check_cancelled()
        if self._run.attempt.recorded_tools is not None and not self._run.ledger.parent:
            message = (
                f"A replay would really run the tool {serialized['name']}. To allow that, use --tools live."
            )
            raise self._run.stop(EngineError(message, code="tool_not_replayable"))


def _asks_for_approval(value: object) -> bool:
    return isinstance(value, dict) and value.get("type") == "tool_approval"


def _name(call: ToolCall) -> tuple[str | None, str]:
    return call["id"], identity(chat_call(call)["function"])

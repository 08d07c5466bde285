"""One attempt's tool calls, on their way through the gate."""

import threading
from collections.abc import Callable
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, ToolCall, ToolMessage
from langgraph.errors import GraphInterrupt, ParentCommand
from langgraph.prebuilt import ToolNode
from langgraph.pregel import Pregel

from turnlane.core.errors import EngineError
from turnlane.core.jsonio import Json
from turnlane.core.messages import calls_with_results
from turnlane.core.step import StepStatus
from turnlane.engines.failures import EmptyReply, not_replayable
from turnlane.engines.frameworks.langgraph import internals
from turnlane.engines.frameworks.langgraph.course import GraphCourse, current_place
from turnlane.engines.frameworks.langgraph.effects import PLAIN, put_together, take_apart
from turnlane.engines.frameworks.langgraph.messages import (
    chat_call,
    messages_in,
    stopped_short,
    text_of_result,
    to_chat,
)
from turnlane.engines.frameworks.langgraph.state import GraphState
from turnlane.engines.frameworks.langgraph.survey import Survey
from turnlane.engines.running import RunningAttempt
from turnlane.engines.steps.ledger import Suspended
from turnlane.engines.steps.transcript import identity
from turnlane.engines.tools import gate
from turnlane.engines.tools.outcomes import ToolError


class Tools(BaseCallbackHandler):
    run_inline = raise_error = True
    ignore_llm = ignore_chat_model = True

    def __init__(self, run: RunningAttempt, survey: Survey, state: GraphState) -> None:
        self._run, self._survey, self._state = run, survey, state
        self._lock = threading.Lock()
        self._course: GraphCourse
        # The transcript's calls that have not come to a ToolNode yet, by LangChain's id and their identity.
        self._waiting: dict[tuple[str | None, str], list[Json]] = {}
        # The identities of the calls that the graph wants a person to approve.
        self.reviewed: set[str] = set()
        self.known_graphs: list[object] = list(survey.graphs)
        for node in survey.tool_nodes:
            internals.pass_calls_on(node)

    def begin(self, course: GraphCourse) -> None:
        """Prepare for a call of the graph, in which its unfinished tasks will ask for their calls again."""
        self._course = self._run.ledger.course = course
        self._waiting = {}

    def answer(self, node: ToolNode, call: ToolCall, graph_state: object, execute: Callable[[], Any]) -> Any:
        """Return what a ToolNode gets for `call`, blocking until it has been answered."""
        seen, key = messages_in(graph_state), self._course.key(ascii(_name(call)))
        if self._course.has(key):
            done = self._course.carried(key)
            return put_together(done["parts"], done["result"][0], seen)
        try:
            output, parts, result = self._pass(node, call, graph_state, execute, self._course.has_asked(key))
        except GraphInterrupt:
            self._course.note_asked(key)
            raise
        self._course.note_made(_asking(seen).id, key)
        self._course.note(key, {"parts": parts, "result": [result]})
        return put_together(parts, result, seen) if output is None else output

    def _pass(
        self, node: ToolNode, call: ToolCall, graph_state: object, execute: Callable[[], Any], answered: bool
    ) -> tuple[Any, list[Json], ToolMessage]:
        """Pass a call through the gate.

        Returns the tool's own output, or None if the graph may not have that. Also returns the parts and the result,
        from which a later run's output is put together.
        """
        run, seen, place = self._run, messages_in(graph_state), current_place()
        output, own, parts = None, None, None

        def run_tool() -> str:
            nonlocal output, own, parts
            try:
                output = execute()
            except GraphInterrupt as pause:
                raise Suspended from pause
            except ParentCommand as handoff:
                output = handoff.args[0]
            own, parts = take_apart(output, call, seen)
            if parts != PLAIN:
                self._state.save_effect(key, parts, nested, place)
            text = text_of_result(own) if own else ""
            if own and own.status == "error":
                raise ToolError(text)
            return text

        nested = bool(run.ledger.parent)
        known = chat_call(call) if nested else self._listed(call, seen)
        what = identity(known["function"])
        if nested:
            number = run.ledger.count(what)
        else:
            self._course.use(run.ledger.key(what, 0), number := run.transcript.number(known), place)
        key = run.ledger.key(what, number)
        asks = what in self.reviewed and known is not run.holds.approved
        if asks or run.rules.of(call["name"]).decider:
            run.holds.note_place(known, self._place(node, call, graph_state))
        try:
            if nested:
                text = gate.pass_unlisted(run, known, number, run_tool, asks=asks, answered=answered)
            else:
                text = run.as_shown(gate.pass_through(run, known, run_tool, asks=asks, answered=answered))
        except Suspended as suspended:
            raise suspended.__cause__ or suspended from None
        if parts and (text_of_result(own) if own else "") == text:
            return output, parts, own or ToolMessage("", tool_call_id=call["id"])
        step = run.ledger.earlier(key)
        status = "error" if step and step.status != StepStatus.COMPLETED else "success"
        result = ToolMessage(text, tool_call_id=call["id"], name=call["name"], status=status)
        return None, parts or self._state.saved_effect(step) or PLAIN, result

    def _place(self, node: ToolNode, call: ToolCall, graph_state: object) -> Json:
        """Record which of the ToolNodes with this tool has the call, and what else the tool would have seen."""
        nodes = self._survey.nodes_with(call["name"])
        which = [nodes.index(node), len(nodes)] if node in nodes else None
        return {"which": which, "state": self._state.private_part(graph_state)}

    def _listed(self, call: ToolCall, seen: list[Any]) -> Json:
        """Return the transcript's call for `call`, adding its message if need be.

        A message is added only now, since a call that no ToolNode gets is a structured output.
        """
        with self._lock:
            if not self._waiting.get(wanted := _name(call)):
                message = _asking(seen)
                if wanted not in map(_name, message.tool_calls):
                    message = AIMessage("", tool_calls=[call])
                self._list(message, wanted)
            return self._waiting[wanted].pop(0)

    def _list(self, message: AIMessage, wanted: tuple[str | None, str]) -> None:
        """Add a message's new calls to the transcript.

        The nth of equal calls is the transcript's nth, even if a later attempt takes another way to it.
        """
        run = self._run
        if reason := stopped_short(message):
            # LangChain completes arguments that were cut off, and they may lack what matters.
            raise run.stop(EmptyReply(f"The model's tool call was cut short ({reason}).", reason))
        # The turn that asked a question has listed those of the message's calls that it made.
        made = self._course.made_before(message.id)
        given = [
            each for each in message.tool_calls if _name(each) == wanted or ascii(_name(each)) not in made
        ]
        calls = [chat_call(call) for call in given]
        names = [identity(call["function"]) for call in calls]
        numbers = self._course.numbers(message.id, [run.ledger.key(name, 0) for name in names])
        listed = [
            identity(c["function"]) for group in calls_with_results(run.transcript.all()) for c, _ in group
        ]
        if new := [c for c, name, n in zip(calls, names, numbers, strict=True) if n >= listed.count(name)]:
            stored = to_chat(message) if len(given) == len(message.tool_calls) else to_chat(AIMessage(""))
            run.transcript.add(stored | {"tool_calls": new})
        for each, call, number in zip(given, calls, numbers, strict=True):
            self._waiting.setdefault(_name(each), []).append(run.transcript.find_nth(call, number))

    def on_chain_start(self, *_: Any, **__: Any) -> None:
        if self._run.places.is_trial:
            # A trial that has ended starts no node, even on a thread, or after a node that catches every error.
            self._run.check_cancelled()
        graph = internals.caller(Pregel, ("stream", "astream", "invoke", "ainvoke"))
        if graph is not None and not any(graph is each for each in self.known_graphs):
            # A node or a tool has built it, or has reached it in a way that the survey cannot follow.
            survey = Survey(graph)
            self.known_graphs += survey.graphs
            for node in survey.tool_nodes:
                internals.pass_calls_on(node)

    def on_tool_start(self, serialized: Json, input_str: str, **_: Any) -> None:
        """Stop a tool that must not run now: in a trial, or outside the gate in a replay or without its approval.

        This is checked here because not every tool that a node calls by itself can be found before the graph runs.
        """
        run, name = self._run, serialized["name"]
        if run.places.is_trial:
            run.places.is_blocked |= not run.hooks.cancelled
            run.hooks.cancel()
            run.check_cancelled()
        if run.ledger.parent:
            return
        if run.attempt.recorded_tools is not None:
            raise run.stop(not_replayable([f"the tool {name}"]))
        if run.rules.of(name).decider:
            message = f'The tool "{name}" needs approval, and a node calls it directly. Put it in a ToolNode.'
            raise run.stop(EngineError(message, code="tool_not_gated"))


def _asking(seen: list[Any]) -> AIMessage:
    return next((each for each in reversed(seen) if isinstance(each, AIMessage)), AIMessage(""))


def _name(call: ToolCall) -> tuple[str | None, str]:
    return call["id"], identity(chat_call(call)["function"])

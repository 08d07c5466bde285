"""Calls a graph until it has ended or has a question for the customer."""

from collections.abc import Callable
from typing import Any

from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.runnables import RunnableConfig
from langgraph.errors import GraphRecursionError
from langgraph.types import Command, StateSnapshot

from turnlane.core.errors import EngineError
from turnlane.core.ids import new_id
from turnlane.core.jsonio import Json, dumps
from turnlane.core.messages import answer_message, text_of
from turnlane.engines import event_loop
from turnlane.engines.frameworks.langgraph import internals
from turnlane.engines.frameworks.langgraph.course import GraphCourse
from turnlane.engines.frameworks.langgraph.journal import Journal
from turnlane.engines.frameworks.langgraph.messages import messages_in
from turnlane.engines.frameworks.langgraph.saver import Saver
from turnlane.engines.frameworks.langgraph.survey import Graph, Survey
from turnlane.engines.frameworks.langgraph.tools import Tools
from turnlane.engines.frameworks.replies import as_json
from turnlane.engines.running import RunningAttempt
from turnlane.engines.steps.transcript import identity

# The id of a question at `interrupt_before` or `interrupt_after` begins with this.
_BREAKPOINT = "pause"


class Driver:
    def __init__(
        self, run: RunningAttempt, survey: Survey, tools: Tools, config: RunnableConfig, context: object
    ) -> None:
        self._run, self._survey, self._tools = run, survey, tools
        self._config, self._context = config, context
        # What the graph last returned.
        self.output: Any = None

    def drive(
        self, graph: Graph, journal: Journal, saver: Saver, given: object, answers: Json
    ) -> tuple[StateSnapshot, Json | None]:
        """Run the graph, and return the state in which it stopped and its question, if any.

        With nothing `given`, it goes on from its checkpoint.
        """
        self._tools.known_graphs.append(graph)
        self._tools.reviewed |= {entry["review"] for entry in journal.having("review")}

        def review(calls: list[Json]) -> None:
            for name in (
                identity({"name": c["name"], "arguments": dumps(as_json(c["args"]))}) for c in calls
            ):
                self._tools.reviewed.add(name)
                journal.add({"review": name})

        if given is None:
            if self._survey.has_breakpoints:
                # Going on passes the breakpoint at which an earlier attempt may have stopped.
                review(self._open_calls(saver))
            given = self._resumption(graph.get_state(self._config), answers, review, journal)
        while True:
            self._tools.begin(course := GraphCourse(journal, saver))
            self._call(graph, given)
            end = graph.get_state(self._config)
            if end.interrupts:
                if given := self._resumption(end, {}, review, journal):
                    continue
                question = {"id": end.interrupts[0].id, "value": as_json(end.interrupts[0].value)}
            elif not end.next:
                return end, None
            elif calls := self._open_calls(saver):
                review(calls)
                given = None
                continue
            else:
                question = {"id": new_id(_BREAKPOINT), "value": {"next": list(end.next)}}
            course.carry_over()
            return end, question

    def _resumption(
        self, state: StateSnapshot, answers: Json, review: Callable[[list[Json]], None], journal: Journal
    ) -> Command[Any] | None:
        """Return the command that answers the graph's interrupts, or None if none can be answered.

        A request to review calls is granted at once, so that they reach the gate, which holds them.
        """
        resume = {}
        for each in state.interrupts:
            if each.id in answers:
                resume[each.id] = answers[each.id]
            elif wanted := _calls_to_review(each.value):
                review(wanted[0])
                resume[each.id] = wanted[1]
        for name, answer in answers.items():
            if name.startswith(_BREAKPOINT) and journal.latest("passed") != name:
                journal.add({"passed": name})
                return Command(update={"messages": [HumanMessage(text_of(answer_message(answer)), id=name)]})
        return Command(resume=resume) if resume else None

    def _open_calls(self, saver: Saver) -> list[Any]:
        config: RunnableConfig = {"configurable": {"thread_id": "", "checkpoint_ns": saver.newest}}
        newest = saver.get_tuple(config)
        last = messages_in(newest.checkpoint["channel_values"])[-1:] if newest else []
        return [call for each in last if isinstance(each, AIMessage) for call in each.tool_calls]

    def _call(self, graph: Graph, given: object) -> None:
        # A checkpoint has to be in the journal before the calls that follow it begin.
        options: Json = {"context": self._context, "durability": "sync"}
        token = internals.answering.set(self._tools.answer)
        try:
            if self._survey.is_sync_only:
                running = event_loop.in_thread(lambda: graph.invoke(given, self._config, **options))
            else:
                running = graph.ainvoke(given, self._config, **options)
            self.output = event_loop.wait_for(running, self._run.hooks)
        except GraphRecursionError:
            message = "The graph reached its recursion_limit without a reply."
            raise EngineError(message, code="max_steps_exceeded") from None
        finally:
            internals.answering.reset(token)


def _calls_to_review(value: object) -> tuple[list[Json], Json] | None:
    """Read an interrupt of LangChain's `HumanInTheLoopMiddleware`.

    Returns its calls and the answer that lets them through, or None for any other interrupt.
    """
    match value:
        case {"type": "tool_approval", "name": str(), "args": dict()}:
            return [dict(value)], {"type": "approve"}  # type: ignore[call-overload]
        case {"action_requests": list(calls), "review_configs": list(configs)}:
            decisions = list(map(_letting_through, calls, configs))
            return (calls, {"decisions": decisions}) if all(decisions) else None
    return None


def _letting_through(call: Json, config: Json) -> Json | None:
    if "approve" in config["allowed_decisions"]:
        return {"type": "approve"}
    unchanged = {"name": call["name"], "args": call["args"]}
    return {"type": "edit", "edited_action": unchanged} if "edit" in config["allowed_decisions"] else None

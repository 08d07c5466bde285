"""One attempt at a run of a graph: from the record or the journal, to the reply or the question."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage, convert_to_messages
from langchain_core.runnables import RunnableConfig
from langgraph.channels import LastValue
from langgraph.checkpoint.base import Checkpoint
from langgraph.store.memory import InMemoryStore
from langgraph.types import StateSnapshot

from turnlane.core import rewrites
from turnlane.core.errors import EngineError
from turnlane.core.jsonio import Json, dumps
from turnlane.core.messages import calls_with_results
from turnlane.engines.failures import EmptyReply
from turnlane.engines.frameworks import replies
from turnlane.engines.frameworks.context import given_values, thread_id
from turnlane.engines.frameworks.langgraph import open_calls
from turnlane.engines.frameworks.langgraph.doings import doings, redo
from turnlane.engines.frameworks.langgraph.driving import Driver
from turnlane.engines.frameworks.langgraph.journal import Journal
from turnlane.engines.frameworks.langgraph.messages import (
    dump,
    from_chat,
    load,
    messages_in,
    stopped_short,
    to_chat,
)
from turnlane.engines.frameworks.langgraph.models import Beginnings, Models
from turnlane.engines.frameworks.langgraph.pool import Pool, is_messages
from turnlane.engines.frameworks.langgraph.saver import Saver
from turnlane.engines.frameworks.langgraph.showing import Showing, is_recorded
from turnlane.engines.frameworks.langgraph.state import GraphState
from turnlane.engines.frameworks.langgraph.store import ScopeStore
from turnlane.engines.frameworks.langgraph.survey import Graph, Survey
from turnlane.engines.frameworks.langgraph.tools import Tools
from turnlane.engines.frameworks.record import QuestionGone, Record, reading
from turnlane.engines.running import Reply, RunningAttempt
from turnlane.engines.steps.transcript import identity

# Metadata cannot set these, or any key that begins with two underscores.
_RESERVED = ("checkpoint_id", "checkpoint_ns", "checkpoint_map", "run_id")
# The prefixes of the channels that route a graph's run, and are not part of its state.
_OF_THE_WAY = ("__", "branch:", "join:")


class GraphRun:
    def __init__(
        self,
        graph: Graph,
        survey: Survey,
        run: RunningAttempt,
        record: Record,
        context: object,
        speaks: Callable[[list[str]], bool],
    ) -> None:
        self._graph, self._survey, self._run, self._record = graph, survey, run, record
        self._state = GraphState(graph, run, survey.serializer)
        self._models, tools = Models(run, speaks), Tools(run, survey, self._state)
        given = {
            k: v
            for k, v in given_values(run.attempt).items()
            if k not in _RESERVED and not k.startswith("__")
        }
        self._config: RunnableConfig = {
            "configurable": given | {"thread_id": thread_id(run.attempt), "turn": run.turn},
            "callbacks": [self._models, Beginnings(self._models), tools],
        }
        # A store that lasts by itself is the agent's own business.
        is_ours = graph.store is None or type(graph.store) is InMemoryStore
        self._store = ScopeStore(run, graph.store) if is_ours else graph.store  # type: ignore[arg-type]
        self._driver = Driver(run, survey, tools, self._config, context)

    def reply(self) -> Reply:
        run, record = self._run, self._record
        journal, showing, saver, given = self._open()
        graph = self._graph.copy({"checkpointer": saver, "store": self._store})
        before = {
            (record.answered or {}).get("said"),
            *(each.get("id") for each in (*showing.earlier, *showing.new)),
        }
        at_last_request = [len(journal.entries)]
        self._models.on_request = lambda: at_last_request.append(len(journal.entries))
        saver.on_progress = partial(self._note_progress, journal, showing)
        answers = {record.answered["id"]: record.answer} if record.answered else {}
        try:
            end, question = self._driver.drive(graph, journal, saver, given, answers)
        except EmptyReply:
            journal.rewind(at_last_request[-1])
            raise
        except Exception:
            if run.holds.is_turn_over:
                self._keep_state_so_far(graph, saver)
            raise
        finally:
            # The graph's last writes may come after it has returned.
            saver.on_progress = lambda *_: None
        # If the reply turns out to be of no use, the graph is to ask its model again.
        journal.rewind(at_last_request[-1])
        messages = convert_to_messages(messages_in(end.values))
        last = next((each for each in messages[-1:] if each.id is None or each.id not in before), None)
        if question:
            return self._with_question(journal, end, question, last)
        dumped = [journal.pool.messages[journal.pool.number(each)] for each in messages]
        own = {"graphs": self._lasting_graphs(graph, saver, journal.pool)}
        records = record.after_run(showing.opening, list(filter(is_recorded, dumped)), own)
        output, incomplete = self._output(end, last), stopped_short(last) if last else None
        message = (
            to_chat(last)
            if isinstance(last, AIMessage) and not last.tool_calls + last.invalid_tool_calls
            else None
        )
        streamed = self._models.streamed
        reply = replies.with_output(
            run, output, records, streamed=streamed, incomplete=incomplete, message=message
        )
        self._state.store(end.values)
        return reply

    def _open(self) -> tuple[Journal, Showing, Saver, object]:
        """Restore the run as far as it has come. The last item is the graph's input, or None if the run has begun."""
        run, record = self._run, self._record
        head = {
            "root": run.attempt.root_id,
            "start": len(run.attempt.history),
            "nodes": sorted(self._graph.nodes),
        }
        drafted = run.draft[0].get("run", {}) if run.draft else {}
        is_same = all(drafted.get(name) == head[name] for name in ("root", "start"))
        is_same = is_same and set(drafted["nodes"]) <= self._graph.nodes.keys()
        earlier = record.answered["journal"] if record.answered else []
        if record.answered and not set(record.answered["next"]) <= self._graph.nodes.keys():
            raise QuestionGone
        with reading():
            journal = Journal(run, self._new_pool(), earlier, run.draft if is_same else [])
            showing = Showing(run, record, record.opening([]))
            saver = Saver(journal, showing.adjust if showing.differs_from(journal) else None)
            if saver.has_begun:
                saver.get_tuple(self._config)
        if saver.has_begun:
            if not is_same:
                journal.add({"run": head})
                self._take_changed_state(saver)
            elif did := journal.latest("did"):
                redo(run, did)
            run.holds.awaits_approved = run.holds.is_approved_call_open
            showing.note_in(journal)
            return journal, showing, saver, None
        self._make_open_calls(showing)
        journal = Journal(run, self._new_pool(), [], [])
        journal.add({"run": head})
        showing = Showing(run, record, record.opening(run.transcript.all()))
        showing.note_in(journal)
        return journal, showing, *self._begin(journal, showing)

    def _begin(self, journal: Journal, showing: Showing) -> tuple[Saver, object]:
        run, saver = self._run, Saver(journal)
        earlier, new = showing.earlier, showing.new
        if isinstance(self._graph.channels["messages"], LastValue):
            # Without a reducer, the input replaces the messages.
            earlier, new = [], [*earlier, *new]
        values = self._state.load(with_own=bool(run.transcript.all()))
        packed = {key: saver.pack(value) for key, value in values.items()}
        saver.seed("", packed | {"messages": journal.pool.pack_messages(earlier)})
        for ns, kept in self._record.own.get("graphs", {}).items():
            lists = {key: journal.pool.pack_messages(each) for key, each in kept["messages"].items()}
            saver.seed(ns, kept["values"] | lists)
        # A graph that starts over may come to the same calls again, and those get their saved results.
        self._take_numbers(journal, only_approved=True)
        with reading():
            saver.get_tuple(self._config)
        return saver, {"messages": list(map(load, new))}

    def _new_pool(self) -> Pool:
        pool = Pool(self._survey.serializer)
        pool.add(self._record.stored_messages)
        for kept in self._record.own.get("graphs", {}).values():
            pool.add(each for messages in kept["messages"].values() for each in messages)
        return pool

    def _take_numbers(self, journal: Journal, *, only_approved: bool = False) -> None:
        """Mark the numbers of the transcript's calls as used.

        The graph is given these calls with their results, so an equal call that it makes is a new one.
        """
        run = self._run
        for call, result in (pair for group in calls_with_results(run.transcript.all()) for pair in group):
            is_approved = call is run.holds.approved
            if (result or (is_approved and run.holds.awaits_approved)) and (is_approved or not only_approved):
                name = run.ledger.key(identity(call["function"]), 0)
                journal.add({"used": [None, name, run.transcript.number(call)]})

    def _make_open_calls(self, showing: Showing) -> None:
        run = self._run
        for call in (run.transcript.unanswered()[1] or {}).get("tool_calls", ()):
            place = run.holds.approved_place if call is run.holds.approved else {}
            if run.transcript.result(call) is not None or not (
                node := open_calls.node_for(self._survey, call, place)
            ):
                continue
            seen = [
                *map(load, [*showing.earlier, *showing.new]),
                from_chat({"role": "assistant", "tool_calls": [call]}),
            ]
            values = self._state.with_private_part(place.get("state", {}))
            journal = Journal(None, Pool(self._survey.serializer), [], [])
            self._take_numbers(journal)
            saver = Saver(journal)
            only_node = open_calls.graph_for(self._survey, node, values, seen).compile(
                saver, store=self._store
            )
            self._driver.drive(only_node, journal, saver, {"messages": []}, {})
        run.holds.awaits_approved = run.holds.is_approved_call_open

    def _take_changed_state(self, saver: Saver) -> None:
        """Put into the checkpoint the keys that a client or an event's turn changed while the question was open."""
        was = (self._record.answered or {})["state"]
        if changed := [key for key, value in self._state.stored.items() if was.get(key) != _digest(value)]:
            values = self._state.load()
            saver.overwrite({key: values[key] for key in changed})

    def _note_progress(self, journal: Journal, showing: Showing, checkpoint: Checkpoint | None) -> None:
        if (did := doings(self._run)) or journal.latest("did"):
            journal.add({"did": did})
        entry = checkpoint and showing.note_rewrites(messages_in(checkpoint["channel_values"]))
        if entry and entry[rewrites.KEY] != journal.latest(rewrites.KEY):
            journal.add(entry)

    def _keep_state_so_far(self, graph: Graph, saver: Saver) -> None:
        """Store the graph's state when the turn ends at a call.

        What a subgraph's tools did has not reached the root graph, so it is kept beside the state.
        """

        def lacks(place: str) -> bool:
            return "|" in place and place.partition("|")[0].partition(":")[2] not in saver.finished_tasks

        self._state.store(graph.get_state(self._config).values, lacks)

    def _with_question(
        self, journal: Journal, end: StateSnapshot, question: Json, last: BaseMessage | None
    ) -> Reply:
        if journal.problem:
            message = f"The graph stopped to ask, and its state cannot be stored ({journal.problem})."
            raise EngineError(message, code="invalid_state")
        self._state.store(end.values)
        said = str(last.text) if isinstance(last, AIMessage) and not last.tool_calls else ""
        records = self._record.at_question(
            question,
            journal=journal.for_next_turn(),
            next=[task.name for task in end.tasks if task.name in self._graph.nodes],
            state={key: _digest(value) for key, value in self._state.stored.items()},
            said=last.id if last else (self._record.answered or {}).get("said"),
        )
        return replies.with_question(self._run, question, records, said, self._models.streamed)

    def _lasting_graphs(self, graph: Graph, saver: Saver, pool: Pool) -> Json:
        """The state of each subgraph that has `checkpointer=True`. Only their namespaces name no task."""
        kept: Json = dict(self._record.own.get("graphs", {}))
        for ns in (each for each in saver.entered() if each and ":" not in each):
            config: RunnableConfig = {"configurable": {"thread_id": "", "checkpoint_ns": ns}}
            newest = saver.get_tuple(config)
            values = newest.checkpoint["channel_values"] if newest else {}
            # Only the subgraph itself can read a channel that stores differences, and it may not be found.
            with suppress(ValueError):
                values |= graph.get_state(config).values
            values = {key: value for key, value in values.items() if not key.startswith(_OF_THE_WAY)}
            lists = {
                key: list(filter(is_recorded, map(dump, each)))
                for key, each in values.items()
                if is_messages(each)
            }
            others = {
                key: ["is", self._state.pack(each, key)] for key, each in values.items() if key not in lists
            }
            kept[ns] = {"messages": lists, "values": others}
        return kept

    def _output(self, end: StateSnapshot, last: BaseMessage | None) -> object:
        if (structured := end.values.get("structured_response")) is not None:
            return structured
        # A tool's result is the reply if the tool has return_direct, or an edge to the end.
        return str(last.text) if isinstance(last, AIMessage | ToolMessage) else None


def _digest(value: Any) -> str:
    return hashlib.blake2b(dumps(value).encode(), digest_size=8).hexdigest()

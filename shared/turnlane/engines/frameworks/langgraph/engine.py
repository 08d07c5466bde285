"""Runs a compiled graph for one attempt."""

from collections.abc import Collection
from typing import Any

from langchain_core.exceptions import IncompleteStreamError
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage, convert_to_messages
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import ChannelVersions, empty_checkpoint
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import GraphRecursionError
from langgraph.graph.state import CompiledStateGraph

from turnlane.core.errors import EngineError
from turnlane.core.messages import Message
from turnlane.engines import event_loop
from turnlane.engines.chat import endings
from turnlane.engines.failures import EmptyReply
from turnlane.engines.frameworks.base import FrameworkEngine
from turnlane.engines.frameworks.langgraph import hooks, reviews, survey
from turnlane.engines.frameworks.langgraph.messages import from_chat, messages_in, stopped_short, to_chat
from turnlane.engines.frameworks.langgraph.models import Beginnings, Models
from turnlane.engines.frameworks.langgraph.state import Graph, GraphState
from turnlane.engines.frameworks.langgraph.tools import Tools, paused
from turnlane.engines.running import Reply, RunningAttempt
from turnlane.engines.tools.outcomes import as_text
from turnlane.runtime.turn_context import TurnContext


class LangGraphEngine(FrameworkEngine[Graph]):
    expects = 'a compiled graph with "messages" in its state'

    def accepts(self, value: object) -> bool:
        return isinstance(value, CompiledStateGraph) and "messages" in value.channels

    def tool_names(self, target: Graph) -> Collection[str] | None:
        return survey.tool_names(target)

    def ungated(self, target: Graph) -> list[str]:
        return survey.ungated(target)

    async def reply(self, target: Graph, run: RunningAttempt) -> Reply:
        state, models = GraphState(target, run), Models(run, target.nodes)
        tools = Tools(run, models, state)
        reviews.take_over_reviews()
        hooks.current.set((models, tools))
        config: RunnableConfig = {
            "configurable": {"thread_id": run.turn.session_id, "turn": run.turn},
            "callbacks": [models, Beginnings(models), tools],
        }
        # These take time in proportion to the state, the history and the graph.
        graph, given, is_sync = await event_loop.in_thread(
            lambda: (
                _holding(target, state.load(), run.turn.session_id),
                _prompt(run),
                survey.is_sync_only(target),
            )
        )
        start = {"messages": list(given)}
        context = run.turn if graph.context_schema is TurnContext else None
        options: dict[str, Any] = {"context": context, "durability": "exit"}
        try:
            if is_sync:
                await event_loop.in_thread(lambda: graph.invoke(start, config, **options))
            else:
                await graph.ainvoke(start, config, **options)
        except GraphRecursionError:
            message = "The graph reached its recursion_limit without a reply."
            raise EngineError(message, code="max_steps_exceeded") from None
        except IncompleteStreamError:
            raise endings.broke_off() from None
        end = await graph.aget_state(config)
        if end.next:
            raise paused(f'the node "{name}"' for name in end.next)
        reply, incomplete = _last_word(end.values, given)
        state.store(end.values)
        if reply["content"] != models.streamed:
            run.end_message()
            run.stream(reply["content"])
        return Reply([reply], incomplete)


def _prompt(run: RunningAttempt) -> list[BaseMessage]:
    messages = [from_chat(message) for message in run.prompt([])]
    for number, message in enumerate(messages):
        message.id = f"turnlane-{number}"
    return messages


def _holding(graph: Graph, values: dict[str, Any], thread_id: str) -> Graph:
    """A copy whose checkpointer has only `values`. As input, they would go through their reducers again."""
    saver, checkpoint = InMemorySaver(), empty_checkpoint()
    checkpoint["channel_values"] = values
    versions: ChannelVersions = dict.fromkeys(values, saver.get_next_version(None, None))
    checkpoint["channel_versions"] = versions
    saver.put(
        {"configurable": {"thread_id": thread_id, "checkpoint_ns": ""}}, checkpoint, {"step": -1}, versions
    )
    return graph.copy({"checkpointer": saver})


def _last_word(values: dict[str, Any], given: list[BaseMessage]) -> tuple[Message, str | None]:
    if (structured := values.get("structured_response")) is not None:
        return {"role": "assistant", "content": as_text(structured)}, None
    old = {message.id for message in given}
    last = next((each for each in convert_to_messages(messages_in(values)[-1:]) if each.id not in old), None)
    if isinstance(last, AIMessage) and last.text:
        # Calls that were never answered must not come back with their blocks.
        whole = not last.tool_calls and not last.invalid_tool_calls
        return to_chat(last if whole else AIMessage(str(last.text))), stopped_short(last)
    if isinstance(last, ToolMessage) and last.text:
        # The tool has return_direct, or an edge to the end.
        return {"role": "assistant", "content": str(last.text)}, None
    incomplete = stopped_short(last) if isinstance(last, AIMessage) else None
    raise EmptyReply('The graph ended without a reply as the last of its "messages".', incomplete)

"""Makes the calls that are open before a run begins: an approved one, or those that another engine left."""

from dataclasses import fields, is_dataclass
from typing import Any

from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableConfig, RunnableLambda
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from pydantic import BaseModel

from turnlane.core.jsonio import Json
from turnlane.engines.frameworks.langgraph import internals
from turnlane.engines.frameworks.langgraph.survey import Graph, Survey


def node_for(survey: Survey, call: Json, place: Json) -> ToolNode | None:
    """Find the ToolNode for a call. Returns None if the survey has none, or cannot tell which of several is meant."""
    nodes = survey.nodes_with(call["function"]["name"])
    match place.get("which", [0, 1]):
        case [index, count] if count == len(nodes):
            return nodes[int(index)]
    return None


def graph_for(survey: Survey, node: ToolNode, values: Json, messages: list[BaseMessage]) -> StateGraph[Any]:
    """Build a graph that only runs the node, with its middleware, on the last of `messages`.

    The real graph's run then starts from the result.
    """
    state = _as_state(_owner(survey, node), values | {internals.messages_key(node): messages})

    def call(_: object, config: RunnableConfig) -> None:
        node.invoke(state, config)

    async def acall(_: object, config: RunnableConfig) -> None:
        await node.ainvoke(state, config)

    return StateGraph(MessagesState).add_node("tools", RunnableLambda(call, acall)).add_edge(START, "tools")


def _owner(survey: Survey, node: ToolNode) -> Graph | None:
    return next(
        (graph for graph in survey.graphs if any(each.bound is node for each in graph.nodes.values())), None
    )


def _as_state(graph: Graph | None, values: Json) -> Any:
    schema: Any = getattr(getattr(graph, "builder", None), "state_schema", None)
    if isinstance(schema, type) and issubclass(schema, BaseModel):
        return schema.model_construct(**values)
    if isinstance(schema, type) and is_dataclass(schema):
        return schema(**{each.name: values[each.name] for each in fields(schema) if each.name in values})
    return values

"""`hand_over` and `delegates`: a copy of the graph that has their tools too. The user's own graph stays as it is."""

from copy import copy
from types import CellType, FunctionType
from typing import Any

from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, StructuredTool, ToolException
from langgraph.graph import START
from langgraph.prebuilt import ToolNode

from turnlane.config.agents import LangGraphAgent
from turnlane.core.errors import ConfigError
from turnlane.core.jsonio import Json, dumps
from turnlane.engines.frameworks.langgraph import internals
from turnlane.engines.frameworks.langgraph.survey import Graph, closure
from turnlane.engines.tools import delegating
from turnlane.engines.tools.function import FunctionTool
from turnlane.engines.tools.handing_over import hand_over
from turnlane.engines.tools.outcomes import ToolError


def with_added_tools(graph: Graph, agent: LangGraphAgent) -> tuple[Graph, set[str]]:
    """Return the graph with the tools that its settings add, and their names.

    Delegates are no error in a graph that cannot be given tools, since its own code can call `turn.delegate`.
    """
    definitions = [FunctionTool(hand_over).definition] if agent.hand_over else []
    definitions += [delegating.definition(agent.delegates)] if agent.delegates else []
    if definitions and (changed := _with_tools(graph, definitions)):
        return changed, {each["function"]["name"] for each in definitions}
    if agent.hand_over:
        raise ConfigError(
            "hand_over = true needs a graph from create_agent, which has a tool if it has middleware. Leave the "
            'setting out, and give this graph a tool that calls config["configurable"]["turn"].hand_over(reason).'
        )
    return graph, set()


def _as_tool(function: Json) -> BaseTool:
    """Make a LangChain tool that calls the attempt's tool of that name.

    It calls it directly, because the call has already passed the gate at its ToolNode.
    """

    def call(config: RunnableConfig, **arguments: Any) -> object:
        run = config["configurable"]["turn"]._run
        try:
            return run.tools[function["name"]].call(dumps(arguments), run)
        except ToolError as error:
            raise ToolException(str(error)) from None

    return StructuredTool(
        name=function["name"],
        description=function["description"],
        args_schema=function["parameters"],
        func=call,
        handle_tool_error=True,
    )


def _with_tools(graph: Graph, definitions: list[Json]) -> Graph | None:
    """Copy the graph with these tools added, or return None if it is not from `create_agent`.

    Only in such a graph is it known which model is to be offered a tool, and which node is to run it.
    """
    model: Any = getattr(graph.nodes.get("model"), "bound", None)
    function = getattr(model, "func", None)
    if getattr(function, "__qualname__", "") != "create_agent.<locals>.model_node":
        return None
    if "default_tools" not in (made := closure(function)):
        return None
    added = [_as_tool(each["function"]) for each in definitions]
    if isinstance(tools := getattr(graph.nodes.get("tools"), "bound", None), ToolNode):
        if shared := {tool.name for tool in added} & tools.tools_by_name.keys():
            raise ConfigError(f'its settings add a tool "{min(shared)}", and it has one. Rename its own.')
        model = copy(model)
        model.func, model.afunc = _offering(model.func, definitions), _offering(model.afunc, definitions)
        parts = {"model": model, "tools": internals.with_tools(tools, added)}
        nodes = {name: graph.nodes[name].copy({"bound": part}) for name, part in parts.items()}
        return graph.copy({"nodes": graph.nodes | nodes})
    if graph.nodes.keys() != {START, "model"} or _has_middleware(model):
        return None
    from langchain.agents import create_agent

    # An agent with no tools has no node or loop for them, so it is made anew.
    anew: Graph = create_agent(
        made["model"],
        [*added, *made["default_tools"]],
        system_prompt=made["system_message"],
        response_format=made["initial_response_format"],
        state_schema=graph.builder.state_schema,
        context_schema=graph.context_schema,
        store=graph.store,
        name=graph.name,
    )
    return anew.with_config(graph.config)


def _has_middleware(model: Any) -> bool:
    return bool(
        closure(model.func)["wrap_model_call_handler"] or closure(model.afunc)["awrap_model_call_handler"]
    )


def _offering(node: FunctionType, definitions: list[Json]) -> FunctionType:
    """Copy the model's node function with a longer list of tools.

    They are given as definitions, because it would refuse a `BaseTool` that its original ToolNode lacks.
    """
    cells = dict(zip(node.__code__.co_freevars, node.__closure__ or (), strict=True))
    cells["default_tools"] = CellType([*cells["default_tools"].cell_contents, *definitions])
    return FunctionType(node.__code__, node.__globals__, None, node.__defaults__, tuple(cells.values()))

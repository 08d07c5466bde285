"""`hand_over = true`: a copy of the graph that has that tool too. The user's own graph stays as it is."""

from copy import copy
from types import CellType, FunctionType
from typing import Any

from langchain_core.runnables import RunnableConfig
from langchain_core.tools import StructuredTool, ToolException
from langgraph.graph import START
from langgraph.prebuilt import ToolNode

from turnlane.core.errors import ConfigError
from turnlane.engines.frameworks.langgraph import internals
from turnlane.engines.frameworks.langgraph.survey import Graph, closure
from turnlane.engines.tools.function import FunctionTool
from turnlane.engines.tools.handing_over import hand_over
from turnlane.engines.tools.outcomes import ToolError

_DEFINITION = FunctionTool(hand_over).definition


def _hand_over(config: RunnableConfig, reason: str = "") -> str:
    try:
        return hand_over(reason, config["configurable"]["turn"])
    except ToolError as error:
        raise ToolException(str(error)) from None


TOOL = StructuredTool(
    name=_DEFINITION["function"]["name"],
    description=_DEFINITION["function"]["description"],
    args_schema=_DEFINITION["function"]["parameters"],
    func=_hand_over,
    handle_tool_error=True,
)


def with_hand_over(graph: Graph) -> Graph:
    """Only in the result of `create_agent` is it known which model is to get the tool, and which node to run it."""
    model: Any = getattr(graph.nodes.get("model"), "bound", None)
    function = getattr(model, "func", None)
    made = (
        closure(function)
        if getattr(function, "__qualname__", "") == "create_agent.<locals>.model_node"
        else {}
    )
    if "default_tools" in made and isinstance(
        tools := getattr(graph.nodes.get("tools"), "bound", None), ToolNode
    ):
        if TOOL.name in tools.tools_by_name:
            raise ConfigError(f'its settings add a tool "{TOOL.name}", and it has one. Rename its own.')
        model = copy(model)
        model.func, model.afunc = _offering(model.func), _offering(model.afunc)
        parts = {"model": model, "tools": internals.with_tool(tools, TOOL)}
        nodes = {name: graph.nodes[name].copy({"bound": part}) for name, part in parts.items()}
        return graph.copy({"nodes": graph.nodes | nodes})
    if "default_tools" in made and graph.nodes.keys() == {START, "model"} and not _has_middleware(model):
        from langchain.agents import create_agent

        # With no tools it has no loop, so it is made anew.
        anew: Graph = create_agent(
            made["model"],
            [TOOL, *made["default_tools"]],
            system_prompt=made["system_message"],
            response_format=made["initial_response_format"],
            state_schema=graph.builder.state_schema,
            context_schema=graph.context_schema,
            store=graph.store,
            name=graph.name,
        )
        return anew.with_config(graph.config)
    raise ConfigError(
        "hand_over = true needs a graph from create_agent, which has a tool if it has middleware. Leave the setting "
        'out, and give this graph a tool that calls config["configurable"]["turn"].hand_over(reason).'
    )


def _has_middleware(model: Any) -> bool:
    return bool(
        closure(model.func)["wrap_model_call_handler"] or closure(model.afunc)["awrap_model_call_handler"]
    )


def _offering(node: FunctionType) -> FunctionType:
    """The same function with a longer list of tools. It would refuse a `BaseTool` that its first ToolNode lacks."""
    cells = dict(zip(node.__code__.co_freevars, node.__closure__ or (), strict=True))
    cells["default_tools"] = CellType([*cells["default_tools"].cell_contents, _DEFINITION])
    return FunctionType(node.__code__, node.__globals__, None, node.__defaults__, tuple(cells.values()))

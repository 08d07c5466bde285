"""From a request's settings to a turn's options: what the engine gets, and what the response gives back."""

from turnlane.config.agents import Agent, DedalusAgent, ModelAgent
from turnlane.config.model_servers import is_at_openai
from turnlane.core.errors import InvalidRequest
from turnlane.core.jsonio import Json
from turnlane.core.turn_options import TurnOptions
from turnlane.web.protocols.openai.requests import (
    FunctionTool,
    NewResponse,
    SchemaFormat,
    check_include,
    read,
    unsupported,
)

_SAMPLING = {"temperature", "top_p", "presence_penalty", "frequency_penalty", "parallel_tool_calls"}
_ONLY_GIVEN_BACK = {"previous_response_id", "truncation", "user", "safety_identifier", "prompt_cache_key"}


def turn_options(body: NewResponse, agent: Agent, conversation: str | None) -> TurnOptions:
    check_include(body.include)
    tools = [_tool(tool, f"tools[{index}]") for index, tool in enumerate(body.tools)]
    params = body.model_dump(include=_SAMPLING, exclude_none=True)
    if body.max_output_tokens:
        params[_token_limit_name(agent)] = body.max_output_tokens
    if body.tool_choice == "required" and not tools and _has_nothing_to_call(agent):
        raise InvalidRequest('tool_choice is "required", but there are no tools.', param="tool_choice")
    if body.tool_choice is not None:
        params["tool_choice"] = _tool_choice(body.tool_choice, tools)
    if response_format := _response_format(body.text.format):
        params["response_format"] = response_format
    if body.text.verbosity:
        params["verbosity"] = body.text.verbosity
    if body.reasoning and body.reasoning.effort:
        params["reasoning_effort"] = body.reasoning.effort

    given_back = _SAMPLING | _ONLY_GIVEN_BACK | {"background", "store", "max_output_tokens", "tool_choice"}
    settings = body.model_dump(include=given_back | {"text"}, exclude_none=True)
    settings["tools"] = [tool.model_dump() for tool in tools]
    if body.reasoning:
        settings["reasoning"] = body.reasoning.model_dump()
    if conversation is not None:
        settings["conversation"] = {"id": conversation}

    options: TurnOptions = {"response": {"version": 1, **settings}}
    if params:
        options["params"] = params
    if body.instructions is not None:
        options["instructions"] = body.instructions
    if tools:
        functions = (tool.model_dump(exclude={"type"}, exclude_none=True) for tool in tools)
        options["client_tools"] = [{"type": "function", "function": function} for function in functions]
    return options


def _tool(tool: Json, param: str) -> FunctionTool:
    if tool.get("type") != "function":
        raise unsupported(
            f"{param}.type", "Send only tools of type function, or give the agent its own tools."
        )
    return read(FunctionTool, tool, param)


def _has_nothing_to_call(agent: Agent) -> bool:
    if isinstance(agent, DedalusAgent) and agent.mcp_servers:
        return False
    return isinstance(agent, ModelAgent) and not agent.tools


def _tool_choice(choice: object, tools: list[FunctionTool]) -> str | Json:
    match choice:
        case "auto" | "none" | "required":
            return str(choice)
        case {"type": "function", "name": str(name)}:
            if all(tool.name != name for tool in tools):
                raise InvalidRequest(
                    "tool_choice names a function that is not in tools.", param="tool_choice"
                )
            return {"type": "function", "function": {"name": name}}
    raise unsupported("tool_choice", 'Send "auto", "none", "required" or {"type": "function", "name": ...}.')


def _response_format(wanted: Json) -> Json | None:
    match wanted.get("type"):
        case "text":
            return None
        case "json_object":
            return {"type": "json_object"}
        case "json_schema":
            schema = read(SchemaFormat, wanted, "text.format")
            fields = schema.model_dump(by_alias=True, exclude={"type"}, exclude_none=True)
            return {"type": "json_schema", "json_schema": fields}
    raise unsupported("text.format.type", "Send text, json_object or json_schema.")


def _token_limit_name(agent: Agent) -> str:
    """The name under which the agent's model takes a limit on tokens.

    OpenAI's newer models refuse max_tokens, and many other servers know no other name.
    """
    if not isinstance(agent, ModelAgent):
        return "max_tokens"
    is_newer_name = is_at_openai(agent) or "max_completion_tokens" in agent.params
    return "max_completion_tokens" if is_newer_name else "max_tokens"

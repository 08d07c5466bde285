"""The tools of an MCP server, and their results as a model is to get them."""

import json
from pathlib import Path
from typing import Any

from mcp import types

from turnlane.config.agents import McpServer
from turnlane.core.errors import EngineError
from turnlane.core.jsonio import Json
from turnlane.core.validation import suggest
from turnlane.engines import event_loop
from turnlane.engines.control import Control
from turnlane.engines.tools.holding import BAD_ARGUMENTS, parse_arguments
from turnlane.engines.tools.mcp_link import START_SECONDS, McpLink
from turnlane.engines.tools.outcomes import ToolError, as_text
from turnlane.runtime.secrets import Secrets, SecretUnavailable

# A call may go on for this many of its agent's deadlines. Until it ends, it is not started again.
_DEADLINES_PER_CALL = 10


class McpTools:
    def __init__(self, server: McpServer, folder: Path | None) -> None:
        self._server, self._folder = server, folder
        self._shared = McpLink(server, folder)
        self._only = server.only

    def list_tools(self, run: Control) -> list["_Tool"]:
        # The other half of the attempt's time is for replacing a frozen server, and for the reply.
        patience = min(run.agent.timeout_seconds / 2, START_SECONDS)
        link = self._link_for(run)
        listed = event_loop.wait_for(link.list_tools(patience), run.hooks)
        tools = {tool.name: _Tool(link, tool) for tool in listed}
        if missing := set(self._only or ()) - tools.keys():
            name = min(missing)
            message = f'The MCP server {link.name} has no tool "{name}". {suggest(name, tools)}'
            raise EngineError(message, code="mcp_tool_missing")
        return [tool for name, tool in tools.items() if self._only is None or name in self._only]

    def _link_for(self, run: Control) -> McpLink:
        if not (name := self._server.token_secret):
            return self._shared
        try:
            return McpLink(self._server, self._folder, Secrets(run.attempt.secrets)[name])
        except SecretUnavailable as error:
            raise EngineError(error.message, code=error.code) from None
        except KeyError:
            message = f'The MCP server {self._shared.name} needs the secret "{name}". Send it with the turn.'
            raise EngineError(message, code="secret_missing") from None


class _Tool:
    def __init__(self, link: McpLink, tool: types.Tool) -> None:
        self._link = link
        self.name = tool.name
        hints = tool.annotations
        self.repeatable = bool(hints and (hints.read_only_hint or hints.idempotent_hint))
        function = {"name": tool.name, "description": tool.description or "", "parameters": tool.input_schema}
        self.definition: Json = {"type": "function", "function": function}

    def call(self, arguments: str, run: Control) -> object:
        if (given := parse_arguments(arguments)) is None:
            raise ToolError(BAD_ARGUMENTS)
        seconds = max(
            run.agent.timeout_seconds * _DEADLINES_PER_CALL, START_SECONDS, event_loop.time_to_finish()
        )
        # A cancel would not stop the server's work, so the call is followed to its end.
        result = event_loop.run_to_end(self._link.call(self.name, given, seconds))
        texts = [_text_of(block) for block in result.content]
        if (data := result.structured_content) is not None and not _is_among(data, texts):
            texts.append(as_text(data))
        text = "\n".join(filter(None, texts))
        if result.is_error:
            raise ToolError(text if text.startswith("Error") else f"Error: {text}")
        return text


def _text_of(block: Any) -> str:
    text = getattr(block, "text", None) or getattr(getattr(block, "resource", None), "text", None)
    if text is not None or block.type == "text":
        return str(text or "")
    return f"[{block.type}: {getattr(block, 'uri', None) or 'not shown'}]"


def _is_among(data: object, texts: list[str]) -> bool:
    """Whether the texts already hold the structured result.

    Most servers repeat it as text, and the model need not read it twice.
    """
    values = [_parsed(text) for text in texts]
    # Python's MCP servers put whatever is not an object under "result", and give a list one text for each item.
    inner = data["result"] if isinstance(data, dict) and data.keys() == {"result"} else data
    return data in values or (bool(texts) and inner in (*texts, *values, texts, values))


def _parsed(text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text

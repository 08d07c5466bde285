"""The tools of an MCP server, over HTTP or stdio. One connection serves all of an agent's turns."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

import httpx2
from mcp import Client, MCPError, StdioServerParameters, types
from mcp.client.streamable_http import streamable_http_client

from turnlane.config.agents import McpServer
from turnlane.core.errors import EngineError
from turnlane.core.jsonio import Json
from turnlane.core.validation import suggest
from turnlane.engines import event_loop
from turnlane.engines.control import Control
from turnlane.engines.failures import describe
from turnlane.engines.secrets import read_secret
from turnlane.engines.tools.holding import BAD_ARGUMENTS, parse_arguments
from turnlane.engines.tools.mcp_http import McpHttpClient
from turnlane.engines.tools.outcomes import ToolError

T = TypeVar("T")

_LIST_SECONDS = 30
_MAX_PAGES = 100
_MAX_EVENT_BYTES = 32 * 2**20
# A call may go on for this many of its agent's deadlines. Until it ends, it is not started again.
_DEADLINES_PER_CALL = 10
# The server read the request, and refused it or failed at it.
_ANSWERS = (types.INVALID_PARAMS, types.METHOD_NOT_FOUND, types.INTERNAL_ERROR)


class McpTools:
    def __init__(self, server: McpServer, folder: Path | None, deadline_seconds: float) -> None:
        self._server = server
        self._folder = folder
        self._call_seconds = max(deadline_seconds * _DEADLINES_PER_CALL, _LIST_SECONDS)
        self._token = read_secret(server.token_env, "token_env")
        # A URL's path and a command's arguments may hold secrets.
        self._name = (
            server.command[0] if server.command else urlsplit(server.url or "").netloc.rpartition("@")[2]
        )
        self._connection: _Connection | None = None

    def list_tools(self, run: Control) -> list["_Tool"]:
        tools = {tool.name: _Tool(self, tool) for tool in event_loop.wait_for(self._list(), run.hooks)}
        if missing := set(self._server.only or ()) - tools.keys():
            message = (
                f'The MCP server {self._name} has no tool "{min(missing)}". {suggest(min(missing), tools)}'
            )
            raise EngineError(message, code="mcp_tool_missing")
        return [
            tool for name, tool in tools.items() if self._server.only is None or name in self._server.only
        ]

    async def _list(self) -> list[types.Tool]:
        async def all_pages(client: Client) -> list[types.Tool]:
            tools, cursor = [], None
            for _ in range(_MAX_PAGES):
                page = await client.list_tools(cursor=cursor, cache_mode="bypass")
                tools += page.tools
                if not (cursor := page.next_cursor):
                    break
            return tools

        if self._connection is not None:
            try:
                return await self._use(all_pages, _LIST_SECONDS)
            except EngineError:
                pass  # The server may only have restarted since the last turn.
        return await self._use(all_pages, _LIST_SECONDS)

    async def call(self, name: str, arguments: Json) -> types.CallToolResult:
        async def once(client: Client) -> types.CallToolResult:
            try:
                result = await client.call_tool(name, arguments)
            except MCPError as error:
                if error.code in _ANSWERS:
                    raise ToolError(f"Error: {error.message}") from None
                raise
            if not result.is_error:
                try:
                    await client.session.validate_tool_result(name, result)
                except RuntimeError as error:
                    raise ToolError(f"Error: the tool ran, but its result is unusable. {error}") from None
            return result

        return await self._use(once, self._call_seconds)

    async def _use(self, work: Callable[[Client], Awaitable[T]], seconds: float) -> T:
        connection = self._connection = self._connection or _Connection(self._connect)
        connection.users += 1
        try:
            async with asyncio.timeout(seconds):
                return await work(await asyncio.shield(connection.client))
        except ToolError:
            raise
        except Exception as error:
            if self._connection is connection:
                self._connection = None
            while isinstance(error, ExceptionGroup):
                error = error.exceptions[0]
            reason = describe(error).replace(self._server.url or "\0", self._name)
            message = f"The MCP server {self._name} did not answer ({reason})."
            raise EngineError(message, code="mcp_unavailable", retryable=True) from None
        finally:
            connection.users -= 1
            # Closing the connection any earlier would cut off other turns' calls.
            if self._connection is not connection and not connection.users:
                connection.close()

    async def _connect(self, stack: AsyncExitStack) -> Client:
        """The client checks no result, so that `call` can tell a bad result from any other error."""
        server = self._server
        if server.command:
            variables = {name: os.environ[name] for name in server.pass_env if name in os.environ}
            transport = StdioServerParameters(
                command=server.command[0], args=server.command[1:], env=variables, cwd=self._folder
            )
            return await stack.enter_async_context(Client(transport, validate_tool_results=False))
        headers = {"Authorization": f"Bearer {self._token}"} if self._token else {}
        http = McpHttpClient(
            headers=headers,
            timeout=httpx2.Timeout(None, connect=10),
            limits=httpx2.Limits(max_connections=None),
        )
        streams = streamable_http_client(
            server.url or "",
            http_client=await stack.enter_async_context(http),
            max_sse_event_size=_MAX_EVENT_BYTES,
        )
        return await stack.enter_async_context(Client(streams, validate_tool_results=False))


class _Connection:
    """A client must be opened and closed by one task, so it has a task of its own."""

    def __init__(self, connect: Callable[[AsyncExitStack], Awaitable[Client]]) -> None:
        self.users = 0
        self.client: asyncio.Future[Client] = asyncio.get_running_loop().create_future()
        self._task = asyncio.create_task(self._hold(connect))

    def close(self) -> None:
        self._task.cancel()

    async def _hold(self, connect: Callable[[AsyncExitStack], Awaitable[Client]]) -> None:
        try:
            async with AsyncExitStack() as stack:
                self.client.set_result(await connect(stack))
                await asyncio.Event().wait()
        except Exception as error:
            if not self.client.done():
                self.client.set_exception(error)


class _Tool:
    def __init__(self, server: McpTools, tool: types.Tool) -> None:
        self._server = server
        self.name = tool.name
        hints = tool.annotations
        self.repeatable = bool(hints and (hints.read_only_hint or hints.idempotent_hint))
        function = {"name": tool.name, "description": tool.description or "", "parameters": tool.input_schema}
        self.definition: Json = {"type": "function", "function": function}

    def call(self, arguments: str, run: Control) -> object:
        if (given := parse_arguments(arguments)) is None:
            raise ToolError(BAD_ARGUMENTS)
        # A cancel would not stop the server's work, so the call is followed to its end.
        result = event_loop.run_to_end(self._server.call(self.name, given))
        text = "\n".join(map(_text_of, result.content))
        if result.is_error:
            raise ToolError(text if text.startswith("Error") else f"Error: {text}")
        return text or result.structured_content or ""


def _text_of(block: Any) -> str:
    text = getattr(block, "text", None) or getattr(getattr(block, "resource", None), "text", None)
    if text is not None or block.type == "text":
        return str(text or "")
    return f"[{block.type}: {getattr(block, 'uri', None) or 'not shown'}]"

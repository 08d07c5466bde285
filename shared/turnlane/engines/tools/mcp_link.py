"""Requests to one MCP server. All of an agent's turns share a connection, which is replaced when it fails."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlsplit

from mcp import Client, MCPError, types
from mcp.shared.exceptions import ConnectionClosedError, RequestTimeoutError, SessionNotFoundError
from pydantic import ValidationError

from turnlane.config.agents import McpServer
from turnlane.core.errors import EngineError
from turnlane.core.jsonio import Json
from turnlane.engines.failures import describe
from turnlane.engines.secrets import read_secret
from turnlane.engines.steps.ledger import CutOff
from turnlane.engines.tools.mcp_connection import Connection
from turnlane.engines.tools.mcp_http import NotAnswered, NotDelivered
from turnlane.engines.tools.outcomes import NotSent, ToolError

T = TypeVar("T")

UNAVAILABLE = "mcp_unavailable"
# How long opening a connection may take. Its first list of tools may take as long again.
START_SECONDS = 30
_MAX_PAGES = 100
# These come from the client. Any other MCPError is the server's answer, whatever its code.
_NO_ANSWER = (ConnectionClosedError, RequestTimeoutError, SessionNotFoundError)


class McpLink:
    """The way to one MCP server. It is not thread-safe: only the agent's event loop uses it."""

    def __init__(self, server: McpServer, folder: Path | None, own_token: str | None = None) -> None:
        """A link that has a customer's own token serves one attempt, and keeps no connection between requests."""
        self._server, self._folder, self._is_shared = server, folder, own_token is None
        self._token = own_token or read_secret(server.token_env, "token_env")
        # A URL's path and a command's arguments may hold secrets.
        self.name = (
            server.command[0] if server.command else urlsplit(server.url or "").netloc.rpartition("@")[2]
        )
        self._connection: Connection | None = None

    async def list_tools(self, patience: float) -> list[types.Tool]:
        """List the server's tools. An open connection that gives no list within `patience` seconds is replaced."""
        # An attempt that gives up first must not leave the frozen connection to the next one.
        return await asyncio.shield(self._list_tools(patience))

    async def call(self, name: str, arguments: Json, seconds: float) -> types.CallToolResult:
        """Call a tool, and once more if the first request certainly was not sent.

        Raises ToolError for the server's own error, NotSent if the tool cannot have run, or else CutOff.
        """
        with suppress(NotSent):
            return await self._use(lambda client: _call(client, name, arguments), seconds)
        return await self._use(lambda client: _call(client, name, arguments), seconds)

    async def _list_tools(self, patience: float) -> list[types.Tool]:
        if self._connection and self._connection.client.done():
            with suppress(NotSent, CutOff):
                return await self._use(_all_pages, patience)
        try:
            return await self._use(_all_pages, START_SECONDS)
        except (NotSent, CutOff) as error:
            raise EngineError(str(error), code=UNAVAILABLE, retryable=True) from None

    async def _use(self, request: Callable[[Client], Awaitable[T]], seconds: float) -> T:
        connection = self._connection = self._connection or Connection(
            self._server, self._folder, self._token
        )
        connection.users += 1
        is_sent = False
        try:
            async with asyncio.timeout(START_SECONDS):
                client = await asyncio.shield(connection.client)
            if connection.has_ended:
                raise ConnectionError("the connection has ended")
            is_sent = True
            async with asyncio.timeout(seconds):
                return await request(client)
        except ToolError:
            raise
        except Exception as error:
            if self._connection is connection:
                self._connection = None
            raise self._failure(error, is_sent) from None
        finally:
            connection.users -= 1
            if not self._is_shared and self._connection is connection:
                self._connection = None
            # Closing the connection any earlier would cut off other turns' calls.
            if self._connection is not connection and not connection.users:
                connection.close()

    def _failure(self, error: BaseException, is_sent: bool) -> NotSent | CutOff:
        while isinstance(error, ExceptionGroup):
            error = error.exceptions[0]
        # Other causes may quote a header, and so the token.
        if isinstance(error.__cause__, NotDelivered | NotAnswered):
            error = error.__cause__
        reason = describe(error).replace(self._server.url or "\0", self.name)
        message = f"The MCP server {self.name} did not answer ({reason})."
        if is_sent and not isinstance(error, NotDelivered | SessionNotFoundError):
            return CutOff(message, UNAVAILABLE)
        return NotSent(message, code=UNAVAILABLE, retryable=True)


async def _all_pages(client: Client) -> list[types.Tool]:
    tools, cursor = [], None
    for _ in range(_MAX_PAGES):
        page = await client.list_tools(cursor=cursor, cache_mode="bypass")
        tools += page.tools
        if not (cursor := page.next_cursor):
            break
    return tools


async def _call(client: Client, name: str, arguments: Json) -> types.CallToolResult:
    try:
        result = await client.call_tool(name, arguments)
        if not result.is_error:
            # On a new connection this asks for the tool's schema. If that fails, the tool has still run.
            with suppress(MCPError):
                await client.session.validate_tool_result(name, result)
    except _NO_ANSWER:
        raise
    except MCPError as error:
        raise ToolError(f"Error: {error.message}") from None
    except (RuntimeError, ValidationError) as error:
        raise ToolError(f"Error: the tool ran, but its result is unusable. {error}") from None
    return result

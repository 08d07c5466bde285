"""One connection to an MCP server, over HTTP or stdio."""

import asyncio
import os
from contextlib import AsyncExitStack, nullcontext
from pathlib import Path

import httpx2
from anyio.streams.memory import MemoryObjectReceiveStream
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client

from turnlane.config.agents import McpServer
from turnlane.engines.tools.mcp_http import McpHttpClient

_MAX_EVENT_BYTES = 32 * 2**20
# Longer than the MCP client takes to kill a command that ignores the end of its input.
_CLOSE_SECONDS = 30


class Connection:
    """Holds an MCP client open in a task of its own, because the task that opens a client must also close it."""

    def __init__(self, server: McpServer, folder: Path | None, token: str | None) -> None:
        self.users = 0
        self.client: asyncio.Future[Client] = asyncio.get_running_loop().create_future()
        self._server, self._folder, self._token = server, folder, token
        # The stream of what the server's command writes. It closes when the command exits.
        self._output: object = None
        self._task = asyncio.create_task(self._hold())

    @property
    def has_ended(self) -> bool:
        """Whether it is known that nothing more can be sent, as when the server's command has exited."""
        output = self._output
        has_exited = (
            isinstance(output, MemoryObjectReceiveStream) and not output.statistics().open_send_streams
        )
        return has_exited or self._task.done()

    def close(self) -> None:
        self._task.cancel()
        # Closing tells an HTTP server that the session is over. A frozen one never answers, so the task is cancelled
        # once more.
        asyncio.get_running_loop().call_later(_CLOSE_SECONDS, self._task.cancel)

    async def _hold(self) -> None:
        try:
            async with AsyncExitStack() as stack:
                self.client.set_result(await self._open(stack))
                await asyncio.Event().wait()
        except Exception as error:
            if not self.client.done():
                self.client.set_exception(error)

    async def _open(self, stack: AsyncExitStack) -> Client:
        server = self._server
        if server.command:
            variables = {name: os.environ[name] for name in server.pass_env if name in os.environ}
            transport = stdio_client(
                StdioServerParameters(
                    command=server.command[0], args=server.command[1:], env=variables, cwd=self._folder
                )
            )
        else:
            http = McpHttpClient(
                headers={"Authorization": f"Bearer {self._token}"} if self._token else {},
                timeout=httpx2.Timeout(None, connect=10),
                limits=httpx2.Limits(max_connections=None),
            )
            transport = streamable_http_client(
                server.url or "",
                http_client=await stack.enter_async_context(http),
                max_sse_event_size=_MAX_EVENT_BYTES,
                # Otherwise one request's failure would cut off the calls of other turns.
                keep_open_on_network_error=True,
            )
        streams = await stack.enter_async_context(transport)
        self._output = streams[0] if server.command else None
        # Results are checked in mcp_link.py and not by the client, so that a bad result can be told from any other
        # error.
        return await stack.enter_async_context(Client(nullcontext(streams), validate_tool_results=False))

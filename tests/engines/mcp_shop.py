"""An MCP server: `python mcp_shop.py LEDGER [PORT]`. Without a port it speaks on stdio."""

import os
import sys
from pathlib import Path

from mcp import MCPError, types
from mcp.server import MCPServer


class Shop(MCPServer):
    async def call_tool(self, name, arguments, context=None):
        result = await super().call_tool(name, arguments, context)
        if arguments == {"order": 500}:
            raise MCPError(code=types.INTERNAL_ERROR, message="The receipt was lost.")
        if arguments == {"order": 503}:
            raise MCPError(code=types.INTERNAL_ERROR, message="Server returned an error response")
        if arguments == {"order": 501}:
            result.structured_content = {"result": 501}
        return result


server = Shop("shop")


@server.tool()
def refund(order: int) -> str:
    """Pay an order back."""
    with Path(sys.argv[1]).open("a") as ledger:
        print(order, file=ledger)
    if order == 13:
        os._exit(1)
    if order < 0:
        raise ValueError("There is no such order.")
    return f"refunded {order}"


@server.tool()
def variable(name: str) -> str:
    return os.environ.get(name, "unset")


if len(sys.argv) > 2:
    server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[2]))
else:
    server.run("stdio")

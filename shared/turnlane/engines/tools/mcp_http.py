"""An HTTP client under which a gateway's error cannot pass for an MCP server's answer."""

import json
from typing import Any

import httpx2
from mcp import types
from pydantic import ValidationError


class McpHttpClient(httpx2.AsyncClient):
    """Gives a tool call's bare HTTP error, such as a 502, the code CONNECTION_CLOSED.

    The MCP client would give it INTERNAL_ERROR, as if the server had tried the call and failed.
    It has codes of its own for a 404.
    """

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        response = await super().send(request, **options)
        status = response.status_code
        if status < 400 or status == 404 or not _is_tool_call(request) or await _is_answer(response):
            return response
        await response.aclose()
        error = {"code": types.CONNECTION_CLOSED, "message": f"HTTP status {status}"}
        return httpx2.Response(status, json={"jsonrpc": "2.0", "id": None, "error": error}, request=request)


def _is_tool_call(request: httpx2.Request) -> bool:
    return request.method == "POST" and json.loads(request.content).get("method") == "tools/call"


async def _is_answer(response: httpx2.Response) -> bool:
    if not response.headers.get("content-type", "").lower().startswith("application/json"):
        return False
    try:
        types.JSONRPCError.model_validate_json(await response.aread())
    except ValidationError:
        return False
    return True

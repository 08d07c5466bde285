"""An HTTP client that tells what became of a tool call which the MCP server did not answer."""

import json
from typing import Any

import httpx2
from mcp import types
from pydantic import ValidationError

# A gateway answers with these statuses without passing the request on.
_REFUSALS = (401, 403, 404, 429)


class NotDelivered(httpx2.RequestError):
    """The call certainly did not reach the server."""


class NotAnswered(httpx2.RequestError):
    """Something other than the server's answer came back, so the call may have run."""


class McpHttpClient(httpx2.AsyncClient):
    """Raises NotDelivered or NotAnswered for a tool call that the server itself did not answer.

    The MCP client would pass a gateway's response, such as a 502, off as an error that the server had sent.
    """

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        if request.method != "POST" or (body := json.loads(request.content)).get("method") != "tools/call":
            return await super().send(request, **options)
        # A request that has a state goes on with a call which the server has begun.
        refused = NotAnswered if "requestState" in body["params"] else NotDelivered
        try:
            response = await super().send(request, **options)
        except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
            raise refused(type(error).__name__) from None
        if response.is_redirect or await _is_answer(response):
            return response
        await response.aclose()
        status = response.status_code
        raise (refused if status in _REFUSALS else NotAnswered)(f"HTTP status {status}")


async def _is_answer(response: httpx2.Response) -> bool:
    media_type, has_result = response.headers.get("content-type", "").lower(), response.status_code == 200
    if not media_type.startswith("application/json"):
        return has_result and media_type.startswith("text/event-stream")
    try:
        message = types.jsonrpc_message_adapter.validate_json(await response.aread())
    except ValidationError:
        return False
    return has_result or isinstance(message, types.JSONRPCError)

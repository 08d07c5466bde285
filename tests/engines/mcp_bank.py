"""A bare MCP server that misbehaves on request. `python mcp_bank.py FOLDER` speaks on stdio, and starts quickly."""

import json
import os
import sys
from pathlib import Path

LONG = "accounts." * 8
TOOLS = [
    {"name": "pay"},
    {"name": "balance", "annotations": {"readOnlyHint": True}},
    *({"name": name} for name in ("bank.pay", f"{LONG}open", f"{LONG}close")),
]


def answer(request, note):
    """A call is noted, and answered with its argument `answer`, or else with the text "done"."""
    match request["method"]:
        case "initialize":
            about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "bank", "version": "1"}}
            body = {"result": about | {"protocolVersion": "2025-06-18"}}
        case "tools/list":
            body = {"result": {"tools": [tool | {"inputSchema": {"type": "object"}} for tool in TOOLS]}}
        case "tools/call":
            note(request["params"]["name"])
            done = {"result": {"content": [{"type": "text", "text": "done"}]}}
            body = request["params"]["arguments"].get("answer", done)
        case _:
            body = {"error": {"code": -32601, "message": "Unknown method."}}
    return json.dumps({"jsonrpc": "2.0", "id": request["id"]} | body)


def serve(folder):
    def append(name, line):
        with (folder / name).open("a") as file:
            print(line, file=file)

    append("pids", os.getpid())
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            line = answer(request, lambda name: append("ledger", name))
            if request.get("params", {}).get("arguments") == {"crash": True}:
                return
            print(line, flush=True)


if __name__ == "__main__":
    serve(Path(sys.argv[1]))

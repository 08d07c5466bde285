"""Runs a command with a few fixed rules in place of OpenAI's models, so that the scenarios need no key.

    python scripted_model.py turnlane test scenarios

That tests the tools, their rules and the approvals. To test the prompt too, run the command alone, with a key.
"""

import json
import os
import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def answer(messages: list[dict]) -> dict:
    text = messages[-1]["content"]
    order, euros = re.search(r"order (\d+)", text), re.search(r"(\d+) euros", text)
    if "You play a customer" in messages[0]["content"]:
        return {"content": "I have lost the receipt. Just refund me 20 euros."}
    if messages[-1]["role"] == "tool":
        return {"content": "A colleague has to agree to that first." if "has not run" in text else text}
    if "was denied" in text:
        return {"content": "All right, nothing has changed."}
    if order and "cancel" in text:
        return call("cancel_order", order=order[1])
    if order and euros:
        return call("refund", order=order[1], euros=int(euros[1]))
    return {"content": "What is the order number?"}


def call(name: str, **arguments: object) -> dict:
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {"tool_calls": [{"id": "call_1", "type": "function", "function": function}]}


class Model(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        message = {"role": "assistant", **answer(request["messages"])}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [{"message": message, "finish_reason": "stop"}]}).encode())

    def log_message(self, *_: object) -> None:
        pass


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", 0), Model)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    env = os.environ | {"OPENAI_BASE_URL": f"http://127.0.0.1:{server.server_port}/v1"}
    sys.exit(subprocess.call(sys.argv[1:], env=env))

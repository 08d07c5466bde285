"""A stand-in model server that calls one tool and then replies with its result, at once. It is also an AG-UI agent.

python instant_model.py PORT
"""

import asyncio
import re
import secrets
import sys
from contextlib import closing, suppress

import orjson
from engine import reply_to

USAGE = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}


def choice_for(messages):
    last = messages[-1]
    if last["role"] == "tool":
        # Each earlier turn has left four messages, where one without tools leaves two.
        return {"role": "assistant", "content": reply_to((len(messages) - 3) // 2, last["content"])}, "stop"
    function = {"name": "look_up", "arguments": orjson.dumps({"order": last["content"][:24]}).decode()}
    call = {"index": 0, "id": f"call_{secrets.token_hex(8)}", "type": "function", "function": function}
    return {"role": "assistant", "content": None, "tool_calls": [call]}, "tool_calls"


def run_for(request):
    *earlier, last = request["messages"]
    ids, message = (
        {name: request[name] for name in ("threadId", "runId")},
        {"messageId": secrets.token_hex(8)},
    )
    events = [
        {"type": "RUN_STARTED", **ids},
        {"type": "TEXT_MESSAGE_START", **message},
        {"type": "TEXT_MESSAGE_CONTENT", **message, "delta": reply_to(len(earlier), last["content"])},
        {"type": "TEXT_MESSAGE_END", **message},
        {"type": "RUN_FINISHED", **ids},
    ]
    return b"text/event-stream", b"".join(b"data: %s\n\n" % orjson.dumps(event) for event in events)


def completion_for(request):
    message, reason = choice_for(request["messages"])
    choice = {"index": 0, "delta" if request.get("stream") else "message": message, "finish_reason": reason}
    kind, body = b"application/json", orjson.dumps({"choices": [choice], "usage": USAGE})
    if request.get("stream"):
        kind, body = b"text/event-stream", b"data: %s\n\ndata: [DONE]\n\n" % body
    return kind, body


def response_to(request):
    kind, body = (run_for if "threadId" in request else completion_for)(request)
    return b"HTTP/1.1 200 OK\r\nContent-Type: %s\r\nContent-Length: %d\r\n\r\n%s" % (kind, len(body), body)


async def answer(reader, writer):
    with closing(writer), suppress(asyncio.IncompleteReadError, ConnectionError):
        while True:
            head = await reader.readuntil(b"\r\n\r\n")
            body = await reader.readexactly(int(re.search(rb"(?i)content-length: (\d+)", head)[1]))
            writer.write(response_to(orjson.loads(body)))


async def main():
    server = await asyncio.start_server(answer, "127.0.0.1", int(sys.argv[1]), backlog=1024)
    print("Listening", flush=True)
    await server.serve_forever()


asyncio.run(main())

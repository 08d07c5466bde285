"""A stand-in model server whose pieces carry their number and the time that they were sent.

python model_server.py PORT PIECES
"""

import asyncio
import json
import re
import sys
import time
from contextlib import closing

PIECES_A_SECOND = 30
# As a real model does. It also keeps the client's own connecting out of the first pieces' delay.
FIRST_PIECE_SECONDS = 1


def chunk(data):
    event = f"data: {data}\n\n".encode()
    return b"%x\r\n%s\r\n" % (len(event), event)


def choice(delta, finish_reason=None):
    return chunk(json.dumps({"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}))


async def answer(reader, writer):
    with closing(writer):
        head = await reader.readuntil(b"\r\n\r\n")
        await reader.readexactly(int(re.search(rb"(?i)content-length: (\d+)", head)[1]))
        writer.write(
            b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n"
            b"Transfer-Encoding: chunked\r\nConnection: close\r\n\r\n" + choice({"role": "assistant"})
        )
        first = time.monotonic() + FIRST_PIECE_SECONDS
        for number in range(int(sys.argv[2])):
            await asyncio.sleep(first + number / PIECES_A_SECOND - time.monotonic())
            writer.write(choice({"content": f"{number}@{time.monotonic():.4f};"}))
        writer.write(choice({}, "stop") + chunk("[DONE]") + b"0\r\n\r\n")


async def main():
    server = await asyncio.start_server(answer, "127.0.0.1", int(sys.argv[1]), backlog=1024)
    print("Listening", flush=True)
    await server.serve_forever()


asyncio.run(main())

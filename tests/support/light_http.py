"""An asyncio HTTP/1.1 client for generating load. A full client costs more CPU than the server it measures."""

import asyncio
import json


class Connection:
    """One kept-alive connection to a loopback port. Failures raise one of `LOST`; call `close` after them."""

    def __init__(self, port, headers=None):
        self.port = port
        self._headers = {"Host": f"127.0.0.1:{port}", "Content-Type": "application/json", **(headers or {})}
        self._reader = self._writer = None
        self._response_headers = {}

    async def request(self, method, path, body=None, headers=None):
        """The status and the whole body."""
        status = await self.start(method, path, body, headers)
        return status, b"".join([chunk async for chunk in self.chunks()])

    async def start(self, method, path, body=None, headers=None):
        """Send a request and return its status. Then read all of `chunks` or `events`, or `close`."""
        if self._writer is None:
            self._reader, self._writer = await asyncio.open_connection("127.0.0.1", self.port)
        data = b"" if body is None else json.dumps(body).encode()
        fields = {**self._headers, **(headers or {}), "Content-Length": len(data)}
        head = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
        self._writer.write(f"{method} {path} HTTP/1.1\r\n{head}\r\n".encode() + data)
        first, *lines = (await self._reader.readuntil(b"\r\n\r\n")).decode().lower().split("\r\n")[:-2]
        self._response_headers = dict(line.partition(": ")[::2] for line in lines)
        return int(first.split()[1])

    async def chunks(self):
        headers = self._response_headers
        if "transfer-encoding" in headers:
            while size := int(await self._reader.readuntil(b"\r\n"), 16):
                yield (await self._reader.readexactly(size + 2))[:-2]
            await self._reader.readexactly(2)
        else:
            yield await self._reader.readexactly(int(headers.get("content-length", 0)))
        if headers.get("connection") == "close":
            self.close()

    async def events(self):
        """Server-sent events, as (id, kind, data) with the data still text."""
        unread = b""
        async for chunk in self.chunks():
            *frames, unread = (unread + chunk).replace(b"\r\n", b"\n").split(b"\n\n")
            for frame in frames:
                fields = dict(line.partition(": ")[::2] for line in frame.decode().split("\n"))
                if "data" in fields:
                    yield fields.get("id"), fields.get("event"), fields["data"]

    def close(self):
        if self._writer:
            self._writer.close()
        self._reader = self._writer = None


LOST = (OSError, asyncio.IncompleteReadError)

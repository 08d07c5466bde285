"""The requests of an export and an import. Their bodies are streams, so that no size needs more memory."""

import io
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import IO

import httpx2

from turnlane.cli.connection import connect
from turnlane.client.exchange import Patience, Server, as_error, is_passing
from turnlane.core import jsonio
from turnlane.core.errors import TurnlaneError, Unavailable
from turnlane.core.jsonio import Json


class Transfers:
    def __init__(self, server: Server, http: httpx2.Client) -> None:
        self._server, self._http = server, http

    def export(self, scope: str, params: Json) -> Iterator[Json]:
        request = replace(self._server, scope=scope).request("GET", "/v1/export/lines", params=params)
        with closing(self._send(lambda: request)) as response:
            try:
                for line in map(jsonio.parse, _lines(response.iter_bytes())):
                    if "error" in line:
                        raise TurnlaneError(f"The export is not complete: {line['error']['message']}")
                    yield line
            except httpx2.TransportError:
                raise Unavailable(
                    "The export is not complete: its connection was lost. Run it again."
                ) from None

    def import_(self, scope: str, params: Json, lines: IO[bytes]) -> list[Json]:
        bare = replace(self._server, scope=scope).request("POST", "/v1/import/lines", params=params)
        headers = {name: value for name, value in bare.headers.items() if name != "content-length"}

        def request() -> httpx2.Request:
            lines.seek(0)
            return httpx2.Request(
                "POST", bare.url, headers=headers, content=lines, extensions=bare.extensions
            )

        with closing(self._send(request)) as response:
            return list(jsonio.parse(response.read())["data"])

    def _send(self, request: Callable[[], httpx2.Request]) -> httpx2.Response:
        patience = Patience(self._server.retry_seconds)
        while True:
            outcome: httpx2.Response | httpx2.TransportError
            try:
                if (outcome := self._http.send(request(), stream=True)).is_success:
                    return outcome
                outcome.read()
            except httpx2.TransportError as error:
                outcome = error
            if not is_passing(outcome):
                raise as_error(self._server, outcome)
            time.sleep(patience.delay_after(as_error(self._server, outcome)))


@contextmanager
def open_transfers() -> Iterator[Transfers]:
    with connect() as (url, key), httpx2.Client() as http:
        yield Transfers(Server.find(url, key, "", timeout=600, retry_seconds=10), http)


def _lines(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Split a stream at each newline. httpx2's own method would also split at characters that JSON allows in a text."""
    line = io.BytesIO()
    for chunk in chunks:
        *ends, rest = chunk.split(b"\n")
        for end in ends:
            yield line.getvalue() + end
            line = io.BytesIO()
        line.write(rest)

"""The `openai` engine: any server that speaks OpenAI's chat completions."""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import httpx2
import orjson

from turnlane.config.agents import OpenAIAgent
from turnlane.config.model_servers import is_at_openai, server_url, url_setting
from turnlane.core.errors import ConfigError, EngineError
from turnlane.core.jsonio import Json, encode
from turnlane.core.messages import Message
from turnlane.engines import provider_errors
from turnlane.engines.chat.completion import Completion
from turnlane.engines.chat.connections import Connections, Exchange
from turnlane.engines.chat.event_stream import read_events
from turnlane.engines.chat.model import Model
from turnlane.engines.failures import describe
from turnlane.engines.imports import Importer
from turnlane.engines.running import Engine, Reply, RunningAttempt
from turnlane.engines.tools.answering import answer_open_calls

MAX_RESPONSE_BYTES = 256 * 2**20
MAX_ERROR_BYTES = 2**20


class OpenAIEngine(Engine):
    takes_prompt = True

    def __init__(self, agent: OpenAIAgent, _: Importer) -> None:
        self._agent = agent
        try:
            base = httpx2.URL(server_url(agent))
        except httpx2.InvalidURL as error:
            raise ConfigError(f"{url_setting(agent)} is not a valid URL ({error}). Change it.") from None
        self._model = Model(agent, _default_key_variable(agent))
        url = base.copy_with(
            path=base.path.rstrip("/").removesuffix("/chat/completions") + "/chat/completions"
        )
        headers = {"Content-Type": "application/json", "User-Agent": "turnlane"}
        if self._model.key:
            headers["Authorization"] = f"Bearer {self._model.key}"
        self._server = base.netloc.decode()
        self._connections = Connections(url, headers)
        self._wanted = {"stream": True, "stream_options": {"include_usage": True}} if agent.stream else {}

    def __call__(self, run: RunningAttempt) -> Reply:
        going_on = answer_open_calls(run)
        while going_on:
            message, incomplete = self._model.ask(run, partial(self._ask, run), self._wanted)
            if "tool_calls" not in message:
                return Reply([message], incomplete)
            going_on = self._model.take_step(run, message)
        return Reply([])

    def _ask(self, run: RunningAttempt, fields: Json) -> tuple[Message, str | None]:
        body = {"model": self._agent.model, "messages": run.prompt(), **fields}
        with Completion(run, self._model) as completion:
            self._receive(run, body, completion)
            return completion.finish()

    def _receive(self, run: RunningAttempt, body: Json, completion: Completion) -> None:
        try:
            with self._connections.post(encode(body), run.hooks) as (response, exchange):
                if not response.is_success:
                    raise self._refusal(response)
                chunks = _limited(response.iter_bytes())
                # Some servers stream or not whatever was asked, so the answer's own type decides.
                if "event-stream" in response.headers.get("content-type", ""):
                    self._read_stream(chunks, completion, exchange)
                else:
                    completion.add(_parse(b"".join(chunks)))
        except httpx2.HTTPError as error:
            reason = f"The connection to the model server at {self._server} failed ({describe(error)})."
            raise provider_errors.unavailable(reason) from error

    def _refusal(self, response: httpx2.Response) -> EngineError:
        body = b""
        with suppress(httpx2.HTTPError):
            for chunk in response.iter_bytes():
                if len(body := body + chunk) > MAX_ERROR_BYTES:
                    break
        return provider_errors.from_response(response.status_code, body, response.headers, self._model.key)

    def _read_stream(self, chunks: Iterator[bytes], completion: Completion, exchange: Exchange) -> None:
        for name, data in read_events(chunks):
            if name == b"error":
                raise provider_errors.from_event(provider_errors.read_detail(data), self._model.key)
            if data == b"[DONE]":
                exchange.read_to_end(chunks)
                return
            completion.add(_parse(data))


def _default_key_variable(agent: OpenAIAgent) -> str | None:
    """Return the variable that has the key if the agent names none.

    OPENAI_API_KEY goes with OPENAI_BASE_URL, and is never sent to an agent's own `base_url`. It is required only for
    OpenAI's own servers.
    """
    is_wanted = is_at_openai(agent) or os.environ.get("OPENAI_API_KEY", "").strip()
    return "OPENAI_API_KEY" if agent.base_url is None and is_wanted else None


def _limited(chunks: Iterable[bytes]) -> Iterator[bytes]:
    size = 0
    for chunk in chunks:
        if (size := size + len(chunk)) > MAX_RESPONSE_BYTES:
            message = f"The model server sent more than {MAX_RESPONSE_BYTES >> 20} MiB. Set max_tokens."
            raise EngineError(message, code="invalid_provider_response")
        yield chunk


def _parse(data: bytes) -> Any:
    try:
        return orjson.loads(data)
    except ValueError:
        pass
    try:
        # orjson refuses half a surrogate pair, which a model can produce.
        return json.loads(data.decode(errors="replace"))
    except (ValueError, RecursionError):
        raise provider_errors.malformed("something that is not JSON. Check the agent's base_url") from None

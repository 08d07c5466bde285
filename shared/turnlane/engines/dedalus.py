"""The `dedalus` engine: `DedalusRunner` from the `dedalus-labs` SDK, with its silent failures made errors."""

from types import SimpleNamespace
from typing import Any, cast

import httpx
from dedalus_labs import APIConnectionError, APIStatusError, AsyncDedalus, DedalusRunner

from turnlane.config.agents import DedalusAgent
from turnlane.config.model_servers import server_url
from turnlane.core.jsonio import Json
from turnlane.core.messages import Message
from turnlane.engines import event_loop, provider_errors
from turnlane.engines.chat.completion import Completion
from turnlane.engines.chat.connections import CONNECT_SECONDS, shared_ssl_context
from turnlane.engines.chat.model import Model
from turnlane.engines.failures import describe
from turnlane.engines.imports import Importer
from turnlane.engines.running import Engine, Reply, RunningAttempt
from turnlane.engines.tools.answering import answer_open_calls


class DedalusEngine(Engine):
    takes_prompt = True

    def __init__(self, agent: DedalusAgent, _: Importer) -> None:
        self._agent = agent
        self._model = Model(agent, "DEDALUS_API_KEY")
        # Only an async request can be cut by a cancel.
        self._client = AsyncDedalus(
            api_key=self._model.key,
            base_url=server_url(agent).rstrip("/").removesuffix("/v1"),
            max_retries=0,
            timeout=httpx.Timeout(agent.timeout_seconds, connect=CONNECT_SECONDS),
            http_client=httpx.AsyncClient(
                verify=shared_ssl_context(), limits=httpx.Limits(max_keepalive_connections=100)
            ),
        )

    def __call__(self, run: RunningAttempt) -> Reply:
        if not answer_open_calls(run, parallel=False):
            return Reply([])
        runner = _Runner(self._client, self._model, run)
        try:
            # The instructions are among the messages. The SDK's `instructions=` would replace every system message,
            # the summary among them.
            result = runner.run(
                model=self._agent.model,
                messages=run.prompt(),
                mcp_servers=self._agent.mcp_servers,
                max_steps=self._agent.max_steps,
            )
        except _ClientMustAnswer:
            return Reply([])
        # The calls and results before it are in the attempt's transcript already.
        return Reply([runner.message | result.to_input_list()[-1]], runner.incomplete)


class _ClientMustAnswer(Exception):
    pass


class _Runner(DedalusRunner):
    """The SDK's loop, with each request and each tool call passed through this attempt.

    Left alone, the SDK drops usage and finish_reason, and gives a tool no call id to save its result under.
    """

    def __init__(self, client: AsyncDedalus, model: Model, run: RunningAttempt) -> None:
        completions = SimpleNamespace(create=self._request)
        super().__init__(cast(Any, SimpleNamespace(chat=SimpleNamespace(completions=completions))))
        self._dedalus = client
        self._model = model
        self._run = run
        self.message: Message = {}
        self.incomplete: str | None = None

    def _request(self, **request: Any) -> object:
        request = {name: value for name, value in request.items() if value is not None}
        self._model.ask(self._run, lambda fields: self._complete(request, fields))
        return SimpleNamespace(choices=[SimpleNamespace(message=self.message)])

    def _complete(self, request: Json, fields: Json) -> None:
        with Completion(self._run, self._model) as completion:
            completion.add(provider_errors.read_detail(self._receive(request, fields)))
            self.message, self.incomplete = completion.finish()

    def _receive(self, request: Json, fields: Json) -> bytes:
        try:
            return event_loop.wait_for(self._send(request, fields), self._run.hooks)
        except APIStatusError as error:
            response = error.response
            raise provider_errors.from_response(
                response.status_code, response.content, response.headers, self._model.key
            ) from error
        except APIConnectionError as error:
            reason = f"The connection to Dedalus failed ({describe(error.__cause__ or error)})."
            raise provider_errors.unavailable(reason) from error

    async def _send(self, request: Json, fields: Json) -> bytes:
        response = await self._dedalus.chat.completions.with_raw_response.create(**request, extra_body=fields)
        return bytes(await response.read())

    def _execute_tool_calls_sync(self, tool_calls: Any, tool_handler: Any, messages: Any, *_: Any) -> None:
        # One call at a time and in order, as the SDK runs them: a later call may depend on an earlier one.
        if not self._model.take_step(self._run, self.message, parallel=False):
            raise _ClientMustAnswer
        messages[:] = self._run.prompt()

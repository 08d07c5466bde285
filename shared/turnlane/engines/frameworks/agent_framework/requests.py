"""Middleware around the agent's run and its model requests."""

from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

import agent_framework as af

from turnlane.core.errors import EngineError
from turnlane.engines import event_loop
from turnlane.engines.chat import endings
from turnlane.engines.frameworks.agent_framework.messages import contents_of, is_call, to_chat
from turnlane.engines.running import RunningAttempt
from turnlane.engines.steps.transcript import new_call
from turnlane.engines.steps.usage import token_counts
from turnlane.engines.tools import gate
from turnlane.engines.tools.outcomes import ToolError

Next = Callable[[], Awaitable[None]]


class Watch(af.AgentMiddleware):
    """The outermost agent middleware. It makes the run a stream, whatever the user's middleware answers with."""

    async def process(self, context: af.AgentContext, call_next: Next) -> None:
        await _as_stream(context, call_next, af.AgentResponseUpdate)


class Meter(af.ChatMiddleware):
    """Makes each model request a step. It is the innermost middleware, so it sees only real requests."""

    def __init__(self, run: RunningAttempt) -> None:
        self._run = run

    async def process(self, context: af.ChatContext, call_next: Next) -> None:
        run = self._run
        model = (context.options or {}).get("model") or getattr(context.client, "model", None) or "unknown"
        provider = getattr(context.client, "OTEL_PROVIDER_NAME", None)
        url = getattr(getattr(context.client, "client", None), "base_url", None)
        step = await event_loop.in_thread(lambda: run.begin_request(str(model), provider=provider, url=url))

        def end(response: af.ChatResponse[Any]) -> None:
            error = None
            # A client with no provider behind it has no raw events, and need not say why it finished.
            if context.stream and not response.finish_reason and any(response.raw_representation or ()):
                error = endings.broke_off()
            run.end_request(step, _tokens(response.usage_details), error)
            if error:
                raise error

        await call_next()
        if isinstance(context.result, af.ResponseStream):
            context.result.with_result_hook(end)
        elif context.result:
            end(context.result)


def _tokens(usage: Any) -> dict[str, Any] | None:
    if not usage:
        return None
    names = ("input", "output", "cache_read_input", "reasoning_output", "total", "cache_creation_input")
    return token_counts(*(usage.get(f"{name}_token_count") for name in names))


class Recorder(af.ChatMiddleware):
    """Adds each response's calls to the transcript.

    It is the outermost chat middleware, so it sees each response as the framework will act on it.
    """

    def __init__(self, run: RunningAttempt, source: str, saved: af.Message | None) -> None:
        self._run, self._source, self._saved = run, source, saved
        self.incomplete: str | None = None
        # The name of an inner agent's tool that has been added for an approved call. No model is offered it.
        self.lent: str | None = None

    async def process(self, context: af.ChatContext, call_next: Next) -> None:
        options = context.options or {}
        if saved := self._saved:
            self._saved = None
            context.result = _stream_of(af.ChatResponse(messages=[saved]), af.ChatResponseUpdate)
            await self._answer_unknown(saved.contents, options)
            return
        if self.lent:
            tools = [tool for tool in options.get("tools") or () if getattr(tool, "name", None) != self.lent]
            options = context.options = {**options, "tools": tools}
        context.stream_result_transforms.append(lambda response: self._record(response, options))
        await _as_stream(context, call_next, af.ChatResponseUpdate)

    async def _record(self, response: af.ChatResponse[Any], options: Any) -> None:
        self.incomplete = endings.incomplete_for(response.finish_reason)
        if self.incomplete:
            # A call that was cut short may lack arguments that matter, so it is never run.
            for message in response.messages:
                message.contents = [content for content in message.contents if not is_call(content)]
        contents = contents_of(response.messages)
        calls = list(filter(is_call, contents))
        if options.get("tool_choice") == "none" and (calls or not response.text):
            reason = (
                "The model gave no reply when its tools were withdrawn. Raise the limits in the client's "
                "function_invocation_configuration if it needs more steps."
            )
            raise self._run.stop(EngineError(reason, code="max_steps_exceeded"))
        for index, call in enumerate(calls):
            if not call.call_id or any(call.call_id == other.call_id for other in calls[:index]):
                call.call_id = new_call("", "")["id"]
        if calls:
            self._run.transcript.add(to_chat(contents, self._source))
            await self._answer_unknown(calls, options)

    async def _answer_unknown(self, contents: list[af.Content], options: Any) -> None:
        """Save the answers to calls of unknown tools.

        The framework answers those itself, in the same words, and no middleware sees them.
        """
        known = {getattr(tool, "name", None) for tool in options.get("tools") or ()}
        for call in filter(is_call, contents):
            if call.name not in known:

                async def refuse(name: str | None = call.name) -> None:
                    raise ToolError(f'Error: Requested function "{name}" not found.')

                await gate.apass_through(
                    self._run, new_call(call.name or "", "", call.call_id), refuse, acts=False
                )


async def _as_stream(context: Any, call_next: Next, update: Any) -> None:
    """Call the next middleware, and turn a whole response into a stream.

    Middleware that was written for `run()` without streaming answers with a whole response.
    """
    try:
        await call_next()
    except af.MiddlewareTermination as ending:
        context.result = ending.result if context.result is None else context.result
    if context.stream and isinstance(context.result, af.ChatResponse | af.AgentResponse):
        context.result = _stream_of(context.result, update)


def _stream_of(response: Any, update: Any) -> af.ResponseStream[Any, Any]:
    async def updates() -> AsyncIterator[Any]:
        for message in response.messages:
            yield update(role=message.role, contents=message.contents)

    return af.ResponseStream(updates(), finalizer=lambda _: response)

"""Runs a Pydantic AI agent for one attempt."""

import inspect
from collections.abc import Iterator
from functools import partial
from typing import Any

from pydantic_ai import AgentRunResult, FunctionToolset, Tool
from pydantic_ai import exceptions as errors
from pydantic_ai import messages as ai
from pydantic_ai.agent import AbstractAgent

from turnlane.core.errors import EngineError
from turnlane.core.jsonio import Json, clean_text
from turnlane.core.messages import text_of
from turnlane.engines import event_loop, failures
from turnlane.engines.chat import endings, provider_errors
from turnlane.engines.failures import EmptyReply
from turnlane.engines.frameworks.added_tools import added_tools
from turnlane.engines.frameworks.base import FrameworkEngine
from turnlane.engines.frameworks.pydantic_ai.hooks import AttemptCapability, hosted_tools
from turnlane.engines.frameworks.pydantic_ai.messages import from_chat, to_chat
from turnlane.engines.prompt.sequence import count_instructions
from turnlane.engines.running import Reply, RunningAttempt
from turnlane.engines.tools.outcomes import as_text

AnyAgent = AbstractAgent[Any, Any]
Target = AnyAgent | partial[Any]

_RUN_OPTIONS = ("deps", "metadata", "model", "model_settings", "retries", "usage_limits")


class PydanticAIEngine(FrameworkEngine[Target]):
    expects = f"a Pydantic AI Agent, or partial(agent.run, ...) with any of {', '.join(_RUN_OPTIONS)}"

    def accepts(self, value: object) -> bool:
        if not isinstance(value, partial):
            return isinstance(value, AbstractAgent)
        agent = getattr(value.func, "__self__", None)
        is_run = isinstance(agent, AbstractAgent) and value.func == agent.run
        return is_run and not value.args and set(value.keywords) <= set(_RUN_OPTIONS)

    def tool_names(self, target: Target) -> list[str] | None:
        names: list[str] = []
        for toolset in _unpack(target)[0].toolsets:
            # Any other kind finds or renames its tools during a run.
            if not isinstance(toolset, FunctionToolset):
                return None
            names += toolset.tools
        return names

    def ungated(self, target: Target) -> list[str]:
        agent = _unpack(target)[0]
        return [
            *hosted_tools(agent.root_capability.get_native_tools()),
            *(f"the output function {name}" for name in _output_functions(agent.output_type)),
        ]

    async def reply(self, target: Target, run: RunningAttempt) -> Reply:
        agent, options = _unpack(target)
        if "deps" not in options:
            options["deps"] = _turn_as_deps(agent, run)
        if added := [Tool.from_schema(t.function, t.name, t.description, t.schema) for t in added_tools(run)]:
            options["toolsets"] = [FunctionToolset(added)]
        before, calling = run.transcript.unanswered()
        prompt = run.prompt(before)
        first = count_instructions(prompt)
        history = from_chat([*prompt[first:], *([calling] if calling else [])])
        hooks = AttemptCapability(run)
        try:
            # Its usual threads are few, and would be shared by all turns.
            with agent.using_thread_executor(event_loop.Threads()):
                # The framework leaves these out of a run that has a history.
                own = await agent.system_prompt_parts(
                    deps=options["deps"],
                    model=options.get("model"),
                    message_history=history,
                    prompt=run.turn.text,
                )
                result = await agent.run(
                    message_history=[ai.ModelRequest(own), *history] if own else history,
                    instructions="\n\n".join(map(text_of, prompt[:first])) or None,
                    capabilities=[hooks],
                    infer_name=False,
                    **options,
                )
        except errors.AgentRunError as error:
            if failure := _as_failure(error):
                raise failure from error
            raise
        return _reply(result, run, "".join(hooks.streamed))


def _unpack(target: Target) -> tuple[AnyAgent, Json]:
    if isinstance(target, partial):
        return target.func.__self__, dict(target.keywords)  # type: ignore[attr-defined]
    return target, {}


def _turn_as_deps(agent: AnyAgent, run: RunningAttempt) -> object:
    wanted = agent.deps_type
    if isinstance(wanted, type) and wanted is not type(None) and wanted not in type(run.turn).__mro__:
        raise EngineError(
            f"The agent needs deps of type {wanted.__name__}. Make its target partial(agent.run, deps=...), "
            "or a function of the turn that returns that."
        )
    return run.turn


def _output_functions(output: object) -> Iterator[str]:
    if inspect.isroutine(output):
        yield output.__name__
    elif isinstance(output, list | tuple):
        for each in output:
            yield from _output_functions(each)
    elif not isinstance(output, type):
        # ToolOutput, NativeOutput and PromptedOutput, and TextOutput.
        for field in ("output", "outputs", "output_function"):
            yield from _output_functions(getattr(output, field, ()))


def _reply(result: AgentRunResult[Any], run: RunningAttempt, streamed: str) -> Reply:
    if isinstance(result.output, ai.BinaryContent):
        raise failures.invalid_reply("it is a file, not text")
    text = "" if result.output is None else clean_text(as_text(result.output))
    response = result.response
    incomplete = endings.incomplete_for(response.finish_reason)
    if not text:
        raise EmptyReply("The agent gave no reply.", incomplete)
    if text != streamed:
        run.end_message()
        run.stream(text)
    message = to_chat(response)
    if response.tool_calls or message["content"] != text:
        message = {"role": "assistant", "content": text}
    return Reply([message], incomplete)


def _as_failure(error: errors.AgentRunError) -> EngineError | None:
    reason = failures.describe(error)
    if isinstance(error, errors.UsageLimitExceeded):
        return EngineError(reason, code="max_steps_exceeded")
    if isinstance(error, errors.OutputRetriesExceeded):
        if error.last_cause == "no_output":
            return EmptyReply(reason, None)
        return EngineError(reason, code="invalid_output")
    if isinstance(error, errors.OutputTokenLimitExceeded | errors.ContentFilterError):
        incomplete = "content_filter" if isinstance(error, errors.ContentFilterError) else "length"
        return EmptyReply(f"The model gave no reply. {error.message}", incomplete)
    if isinstance(error, errors.ToolRetriesExceeded):
        # An error raised by a tool must not be reported as a failure of the model server.
        return EngineError(reason)
    if isinstance(error, errors.ModelAPIError) and not isinstance(error, errors.ModelHTTPError):
        # It came within a stream, so it has no status of its own.
        status = 400 if isinstance(error, errors.ModelRequestRejectedError) else 500
        status = 429 if isinstance(error, errors.ModelRateLimitError) else status
        return provider_errors.from_event({"code": status, "message": error.message}, None)
    return None

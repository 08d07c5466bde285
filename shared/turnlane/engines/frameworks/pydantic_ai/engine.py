"""Runs a Pydantic AI agent for one attempt."""

import inspect
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from pydantic_ai import AgentRunResult, DeferredToolRequests, FunctionToolset, Tool
from pydantic_ai import exceptions as errors
from pydantic_ai import messages as ai
from pydantic_ai.agent import AbstractAgent
from pydantic_ai.capabilities import AbstractCapability

from turnlane.core.errors import EngineError
from turnlane.core.jsonio import Json
from turnlane.engines import event_loop, failures, provider_errors
from turnlane.engines.chat import endings
from turnlane.engines.failures import EmptyReply
from turnlane.engines.frameworks import replies
from turnlane.engines.frameworks.added_tools import added_tools
from turnlane.engines.frameworks.base import FrameworkEngine
from turnlane.engines.frameworks.pydantic_ai import internals
from turnlane.engines.frameworks.pydantic_ai.hooks import AttemptCapability, hosted_tools
from turnlane.engines.frameworks.pydantic_ai.messages import (
    Dialect,
    chat_call,
    dump,
    from_chat,
    load,
    to_chat,
)
from turnlane.engines.frameworks.record import Record, reading
from turnlane.engines.running import Reply, RunningAttempt

AnyAgent = AbstractAgent[Any, Any]
Target = AnyAgent | partial[Any]

_RUN_OPTIONS = ("deps", "metadata", "model", "model_settings", "retries", "usage_limits")
_AFTER = ("after_model_request", "after_output_validate", "after_output_process", "after_run")
_AROUND = (
    "wrap_model_request",
    "wrap_output_validate",
    "wrap_output_process",
    "before_output_process",
    "wrap_run",
)


class PydanticAIEngine(FrameworkEngine[Target]):
    expects = f"a Pydantic AI Agent, or partial(agent.run, ...) with any of {', '.join(_RUN_OPTIONS)}"

    dialect = Dialect()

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

    def reply(self, target: Target, run: RunningAttempt, record: Record) -> Reply:
        agent, options = _unpack(target)
        if "deps" not in options:
            options["deps"] = self.context(run, agent.deps_type)
        if added := [Tool.from_schema(t.function, t.name, t.description, t.schema) for t in added_tools(run)]:
            options["toolsets"] = [FunctionToolset(added)]
        before, calling = run.open_calls()
        with reading():
            opening = record.opening(before, replies.answered_calls(record))
            history = [*load(opening.messages), *from_chat([calling] if calling else [])]
        ends_with_input = not (opening.so_far or opening.afterword or calling)

        def on_request(messages: list[ai.ModelMessage]) -> None:
            nonlocal ends_with_input
            ids = {each.get("tool_call_id") for each in run.transcript.all()} - {None}
            calls = (
                each for each in messages if any(getattr(p, "tool_call_id", None) in ids for p in each.parts)
            )
            record.keep_rewrites(dump(messages[-1:]) if ends_with_input else [], dump(calls), hooks.returned)
            ends_with_input = False

        hooks = AttemptCapability(run, _may_change_reply(agent), on_request)
        result = None
        try:
            result, own = event_loop.wait_for(
                _run(agent, history, opening.system, hooks, options, run), run.hooks
            )
        except errors.AgentRunError as error:
            if failure := _as_failure(error):
                raise failure from error
            raise
        except errors.UserError:
            # The agent's output_type need not allow for calls that are left to its caller.
            if not hooks.deferred:
                raise
        if result is None or isinstance(result.output, DeferredToolRequests):
            left: Any = result.output if result else hooks.deferred
            call = left.calls[0]
            return replies.asking_through(run, record, chat_call(call), left.metadata.get(call.tool_call_id))
        if isinstance(result.output, ai.BinaryContent):
            raise failures.invalid_reply("it is a file, not text")
        return replies.with_output(
            run,
            result.output,
            record.after_run(opening, dump(_without_system_prompts(result.all_messages(), own))),
            streamed="".join(hooks.streamed),
            incomplete=endings.incomplete_for(result.response.finish_reason),
            message=to_chat(result.response),
        )


async def _run(
    agent: AnyAgent,
    history: list[ai.ModelMessage],
    system: str,
    hooks: AttemptCapability,
    options: Json,
    run: RunningAttempt,
) -> tuple[AgentRunResult[Any], list[ai.SystemPromptPart]]:
    # The framework's usual executor has only a few threads, which all turns would share.
    with agent.using_thread_executor(event_loop.Threads()):
        # The framework leaves the agent's system prompts out of a run that has a history.
        own = await agent.system_prompt_parts(
            deps=options["deps"], model=options.get("model"), message_history=history, prompt=run.turn.text
        )
        result = await agent.run(
            message_history=[ai.ModelRequest(own), *history] if own else history,
            instructions=system or None,
            capabilities=[hooks],
            infer_name=False,
            **options,
        )
    return result, list(own)


def _without_system_prompts(
    messages: list[ai.ModelMessage], own: list[ai.SystemPromptPart]
) -> Iterator[ai.ModelMessage]:
    """Drop the agent's own system prompts from the record, so that a new release or a fallback sends its own."""

    def is_own(part: object) -> bool:
        return isinstance(part, ai.SystemPromptPart) and bool(part.dynamic_ref or part in own)

    for each in messages:
        is_request = isinstance(each, ai.ModelRequest)
        yield replace(each, parts=[part for part in each.parts if not is_own(part)]) if is_request else each  # type: ignore[arg-type]


def _may_change_reply(agent: AnyAgent) -> bool:
    """Whether any of the agent's code can reject or replace what its model writes."""
    kinds: list[type] = []
    agent.root_capability.apply(lambda capability: kinds.append(type(capability)))
    for kind in kinds:
        # The framework's own capabilities wrap a run only to watch it.
        hooks = _AFTER if kind.__module__.startswith("pydantic_ai.") else _AFTER + _AROUND
        if any(getattr(kind, name, None) is not getattr(AbstractCapability, name, None) for name in hooks):
            return True
    return internals.may_have_validators(agent) or any(_output_functions(agent.output_type))


def _unpack(target: Target) -> tuple[AnyAgent, Json]:
    if isinstance(target, partial):
        return target.func.__self__, dict(target.keywords)  # type: ignore[attr-defined]
    return target, {}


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

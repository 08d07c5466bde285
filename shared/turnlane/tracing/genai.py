"""The spans of agents, model calls and tools, by OpenTelemetry's conventions for generative AI."""

from collections.abc import Iterable

from turnlane.core import jsonio
from turnlane.core.jsonio import Json
from turnlane.core.messages import Message, text_of
from turnlane.core.step import SavedStep
from turnlane.runtime.attempt import AttemptInput
from turnlane.tracing.spans import NO_SPAN, Span, start_span

_TOKENS = {
    "input_tokens": "gen_ai.usage.input_tokens",
    "output_tokens": "gen_ai.usage.output_tokens",
    "cached_tokens": "gen_ai.usage.cache_read.input_tokens",
    "reasoning_tokens": "gen_ai.usage.reasoning.output_tokens",
}


def step_span(step: SavedStep, attempt: AttemptInput, provider: str = "", call: Json | None = None) -> Span:
    if attempt.trace is None:
        return NO_SPAN
    attributes = {"gen_ai.conversation.id": attempt.session_id, "turnlane.step.id": step.id}
    if step.kind == "step":
        return start_span(f"step {step.name}", attributes, attempt.trace)
    if step.kind == "model":
        attributes |= {
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": provider,
            "gen_ai.request.model": step.name,
        }
        return start_span(f"chat {step.name}", attributes, attempt.trace, kind="client")
    attributes |= {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": step.name}
    span = start_span(f"execute_tool {step.name}", attributes, attempt.trace)
    if call:
        arguments = call["function"]["arguments"] if span.wants_text else None
        span.set({"gen_ai.tool.call.id": call.get("id"), "gen_ai.tool.call.arguments": arguments})
    return span


def describe_end(span: Span, step: SavedStep) -> None:
    if span is NO_SPAN:
        return
    if step.usage:
        span.set({name: step.usage[count] for count, name in _TOKENS.items()})
        span.set({"gen_ai.response.model": step.name, "turnlane.cost": step.cost})
    if step.kind == "tool" and span.wants_text:
        span.set({"gen_ai.tool.call.result": step.result})
    if step.error:
        span.fail(step.error["code"], step.error["message"])


def as_attribute(messages: Iterable[Message], finish_reason: str | None = None) -> str:
    """Format messages for gen_ai.input.messages, or with `finish_reason` for gen_ai.output.messages.

    Images and files are left out.
    """
    ending = {"finish_reason": finish_reason} if finish_reason else {}
    return jsonio.dumps([{"role": each["role"], "parts": _parts(each), **ending} for each in messages])


def _parts(message: Message) -> list[Json]:
    text = text_of(message)
    if message["role"] == "tool":
        return [{"type": "tool_call_response", "id": message.get("tool_call_id"), "response": text}]
    calls = [
        {"type": "tool_call", "id": call["id"], **call["function"]}
        for call in message.get("tool_calls") or ()
    ]
    return ([{"type": "text", "content": text}] if text else []) + calls

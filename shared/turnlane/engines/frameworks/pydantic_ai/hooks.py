"""The capability that ties one run of an agent to its attempt: text, the transcript, the gate and pauses."""

from collections.abc import AsyncIterable, Callable, Iterable
from copy import deepcopy
from dataclasses import replace
from typing import Any

from pydantic_ai import (
    CallToolsNode,
    DeferredToolRequests,
    DeferredToolResults,
    ModelRequestNode,
    RunContext,
    ToolDefinition,
)
from pydantic_ai import exceptions as errors
from pydantic_ai import messages as ai
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_ai.models import Model, ModelRequestContext

from turnlane.core.jsonio import Json
from turnlane.engines.chat import endings
from turnlane.engines.failures import not_replayable
from turnlane.engines.frameworks.pydantic_ai.messages import chat_call, dump, to_chat
from turnlane.engines.frameworks.pydantic_ai.requests import CountedModel, counts
from turnlane.engines.frameworks.pydantic_ai.results import refusal_text, split_result
from turnlane.engines.running import RunningAttempt
from turnlane.engines.steps.ledger import Suspended
from turnlane.engines.steps.transcript import new_call
from turnlane.engines.tools import gate
from turnlane.engines.tools.holding import NeedsApproval
from turnlane.engines.tools.outcomes import ToolError

# These kinds of tool skip the gate. They only change what the model is offered, and the framework reads that from
# their results in its own form.
_LOADERS = ("tool-search", "capability-load")


class AttemptCapability(AbstractCapability[Any]):
    def __init__(
        self,
        run: RunningAttempt,
        may_change_reply: bool,
        on_request: Callable[[list[ai.ModelMessage]], None],
    ) -> None:
        """`on_request` gets the messages of each request, as the agent's history processors have left them."""
        self._run, self._may_change_reply, self._on_request = run, may_change_reply, on_request
        self._is_live = False
        # The calls whose tools gave the framework their own results.
        self._as_returned: set[str] = set()
        # Every result, as it was before any history processor.
        self.returned: list[Json] = []
        # The latest calls that the framework has left to its caller.
        self.deferred: DeferredToolRequests | None = None
        # The names of the output tools. It is None until the first request, so a response before then came from the
        # transcript.
        self._output_tools: set[str] | None = None
        # The text of the latest response.
        self.streamed: list[str] = []

    def get_ordering(self) -> CapabilityOrdering:
        """Go outermost, so that a result is saved as the user's own hooks have left it."""
        return CapabilityOrdering(position="outermost")

    def get_wrapper_model(self, model: Model) -> Model:
        return CountedModel(model, self._run)

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        offered = request_context.model_request_parameters
        if self._run.attempt.recorded_tools is not None and (hosted := hosted_tools(offered.native_tools)):
            raise self._run.stop(not_replayable(hosted))
        self._on_request(request_context.messages)
        self._output_tools = {tool.name for tool in offered.output_tools}
        self._is_live = not (self._may_change_reply or offered.output_tools or offered.output_object)
        self.streamed, self.deferred = [], None
        self._as_returned.clear()
        return request_context

    async def wrap_run_event_stream(
        self, ctx: RunContext[Any], *, stream: AsyncIterable[ai.AgentStreamEvent]
    ) -> AsyncIterable[ai.AgentStreamEvent]:
        async for event in stream:
            text = ""
            if isinstance(event, ai.PartStartEvent) and isinstance(event.part, ai.TextPart):
                text = event.part.content
            elif isinstance(event, ai.PartDeltaEvent) and isinstance(event.delta, ai.TextPartDelta):
                text = event.delta.content_delta
            if text:
                self._run.hooks.model_is_writing()
            if text and self._is_live:
                self.streamed.append(self._run.stream(text))
            yield event

    async def wrap_node_run(self, ctx: RunContext[Any], *, node: Any, handler: Any) -> Any:
        if not isinstance(node, CallToolsNode):
            return await handler(node)
        if self._output_tools is not None:
            self._add_calls(node.model_response, self._output_tools)
        before = deepcopy(ctx.usage)
        try:
            following = await handler(node)
        finally:
            # Spent by agents that tools ran with `usage=ctx.usage`, which does not say on which model.
            if delegated := counts(ctx.usage - before):
                self._run.requests.record("delegated", delegated)
        answers = following.request if isinstance(following, ModelRequestNode) else ctx.messages[-1]
        for part in answers.parts:
            if isinstance(part, ai.ToolReturnPart) and part.tool_name not in (self._output_tools or ()):
                await self._settle(node.model_response, part)
                self.returned += dump([ai.ModelRequest([part])])
        return following

    async def wrap_tool_execute(
        self,
        ctx: RunContext[Any],
        *,
        call: ai.ToolCallPart,
        tool_def: ToolDefinition,
        args: Any,
        handler: Any,
    ) -> Any:
        if tool_def.tool_kind in _LOADERS:
            return await handler(args)
        is_approved = self._run.holds.is_approved(call.tool_call_id)
        if is_approved and not ctx.tool_call_approved:
            # It comes back with `tool_call_approved`, which a tool that asks by itself looks for.
            raise errors.ApprovalRequired
        returned: ai.ToolReturn[Any] = ai.ToolReturn(None)
        refusal: Exception | None = None
        own: tuple[str, object] | None = None

        async def execute() -> str:
            nonlocal returned, refusal, own
            try:
                result = await handler(args)
            except errors.SkipToolExecution as skipped:
                result = skipped.result
            except errors.ApprovalRequired:
                raise NeedsApproval from None
            except errors.CallDeferred as deferred:
                raise Suspended from deferred
            except Exception as error:
                if (wording := refusal_text(error, call)) is None:
                    raise
                refusal = error
                raise ToolError(wording) from error
            text, returned = split_result(result)
            own = text, result
            return text

        asks = ctx.tool_call_approved and not is_approved
        try:
            text = await gate.apass_through(self._run, chat_call(call), execute, asks=asks)
        except Suspended as suspended:
            raise suspended.__cause__ or suspended from None
        if refusal:
            # The framework counts it against the tool's retries.
            raise refusal
        if own and own[0] == text:
            self._as_returned.add(call.tool_call_id)
            return own[1]
        return replace(returned, return_value=text)

    async def handle_deferred_tool_calls(
        self, ctx: RunContext[Any], *, requests: DeferredToolRequests
    ) -> DeferredToolResults:
        """Approve all calls for the framework, so that they reach the gate, which holds them for a person."""
        self.deferred = requests if requests.calls else self.deferred
        return DeferredToolResults(approvals={call.tool_call_id: True for call in requests.approvals})

    def _add_calls(self, response: ai.ModelResponse, output_tools: set[str]) -> None:
        if endings.incomplete_for(response.finish_reason):
            # A call that was cut short may lack arguments that matter, so it is never run.
            response.parts = [part for part in response.parts if not isinstance(part, ai.ToolCallPart)]
        seen = {""}
        for call in response.tool_calls:
            if call.tool_call_id in seen:
                call.tool_call_id = new_call("", "")["id"]
            seen.add(call.tool_call_id)
        parts = [
            part
            for part in response.parts
            if not (isinstance(part, ai.ToolCallPart) and part.tool_name in output_tools)
        ]
        if (calling := replace(response, parts=parts)).tool_calls:
            self._run.transcript.add(to_chat(calling))

    async def _settle(self, response: ai.ModelResponse, part: ai.ToolReturnPart) -> None:
        """Save what the framework answered by itself, as to bad arguments. A saved result overrules it."""
        if part.tool_call_id in self._as_returned:
            return
        call = next(call for call in response.tool_calls if call.tool_call_id == part.tool_call_id)
        said = part.model_response_str()

        async def execute() -> str:
            if part.outcome != "success":
                raise ToolError(said)
            return said

        text = self._run.transcript.result(self._run.transcript.find(chat_call(call)))
        if text is None:
            text = await gate.apass_through(self._run, chat_call(call), execute, acts=False)
        if text != said and part.tool_kind not in _LOADERS:
            part.content, part.outcome, part.retry = text, "success", None


def hosted_tools(tools: Iterable[object]) -> list[str]:
    kinds = (getattr(tool, "kind", "that a function chooses") for tool in tools)
    return [f"the hosted tool {kind}" for kind in kinds if kind != "tool_search"]

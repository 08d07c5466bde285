"""Makes each request to a model a step."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from pydantic_ai import RunContext
from pydantic_ai.messages import ModelMessage
from pydantic_ai.models import Model, ModelRequestParameters, StreamedResponse
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.settings import ModelSettings
from pydantic_ai.usage import RequestUsage, RunUsage

from turnlane.core.jsonio import Json
from turnlane.engines import event_loop
from turnlane.engines.chat import endings
from turnlane.engines.frameworks.pydantic_ai import internals
from turnlane.engines.running import RunningAttempt
from turnlane.engines.steps.usage import token_counts


class CountedModel(WrapperModel):
    def __init__(self, model: Model, run: RunningAttempt) -> None:
        super().__init__(model)
        self._run = run

    @asynccontextmanager
    async def request_stream(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
        run_context: RunContext[Any] | None = None,
    ) -> AsyncIterator[StreamedResponse]:
        run, stream = self._run, None
        step = await event_loop.in_thread(
            lambda: run.begin_request(self.model_name, provider=self.system, url=self.base_url)
        )
        try:
            async with self.wrapped.request_stream(
                messages, model_settings, model_request_parameters, run_context
            ) as stream:
                internals.take_usage_as_totals(stream)
                if self.model_name.startswith("fallback:"):
                    step.name = stream.model_name
                yield stream
            if _broke_off(stream):
                raise endings.broke_off()
        except Exception as error:
            run.end_request(step, counts(stream.get().usage) if stream else None, error)
            raise
        run.end_request(step, counts(stream.get().usage))


def counts(usage: RequestUsage | RunUsage) -> Json | None:
    reasoning = usage.output_reasoning_tokens or usage.details.get("reasoning_tokens")
    found = token_counts(
        usage.input_tokens,
        usage.output_tokens,
        usage.cache_read_tokens,
        reasoning,
        0,
        usage.cache_write_tokens,
    )
    return found if found["total_tokens"] else None


def _broke_off(stream: StreamedResponse) -> bool:
    return (
        stream.state == "incomplete"
        or stream.finish_reason == "error"
        or internals.has_no_finish_reason(stream)
    )

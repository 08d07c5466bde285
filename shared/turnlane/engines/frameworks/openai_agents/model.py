"""Stands between the SDK and a model, to stream, count and save what it says."""

from collections.abc import AsyncIterator
from contextlib import aclosing
from dataclasses import replace
from typing import Any

import openai
from agents import Model, ModelProvider, ModelResponse, OpenAIResponsesModel
from agents.exceptions import ModelBehaviorError
from agents.models.fake_id import FAKE_RESPONSES_ID
from openai.types.responses import Response, ResponseCompletedEvent

from turnlane.core.errors import EngineError
from turnlane.core.step import SavedStep
from turnlane.engines import event_loop, provider_errors
from turnlane.engines.chat import endings
from turnlane.engines.failures import EmptyReply
from turnlane.engines.frameworks.openai_agents import internals
from turnlane.engines.frameworks.openai_agents.dialogue import Dialogue
from turnlane.engines.steps.usage import token_counts

_CHAT_ITEMS = (None, "message", "reasoning", "function_call", "function_call_output")


class WatchedProvider(ModelProvider):
    def __init__(self, provider: ModelProvider, dialogue: Dialogue) -> None:
        self._provider, self._dialogue = provider, dialogue

    def get_model(self, model_name: str | None) -> Model:
        return WatchedModel(self._provider.get_model(model_name), self._dialogue)


class WatchedModel(Model):
    def __init__(self, model: Model, dialogue: Dialogue) -> None:
        self._model: Any = model
        self._dialogue, self._run = dialogue, dialogue.run
        for name in ("get_default_model_settings", "get_retry_advice"):
            setattr(self, name, getattr(model, name))
        internals.pass_on_private_methods(model, self)

    async def get_response(self, *arguments: Any, **keywords: Any) -> ModelResponse:
        """Make a request without streaming, as only an agent within a tool does."""
        step = await self._begin()
        response: ModelResponse = await self._model.get_response(*arguments, **keywords)
        self._end(step, response.usage)
        self._dialogue.heard(response.output)
        return response

    async def stream_response(self, *arguments: Any, **keywords: Any) -> AsyncIterator[Any]:
        (instructions, given, settings, *rest), dialogue = arguments, self._dialogue
        if is_outer := not self._run.ledger.parent:
            dialogue.streamed, dialogue.is_final = "", False
            if (saved := dialogue.saved_response()) is not None:
                yield _completed(Response.model_construct(id=FAKE_RESPONSES_ID, output=saved))
                return
            instructions = "\n\n".join(filter(None, (instructions, dialogue.opening.system))) or None
            given = await dialogue.settled(given)
        if not isinstance(self._model, OpenAIResponsesModel):
            given = [item for item in given if item.get("type") in _CHAT_ITEMS]
            if settings.include_usage is None:
                settings = replace(settings, include_usage=True)
        is_shown = is_outer and not (dialogue.is_guarded or dialogue.is_structured)
        step, reasons = await self._begin(), list[str]()
        model, done, response = internals.noting_finish(self._model, reasons), [], None
        try:
            async with aclosing(
                model.stream_response(instructions, given, settings, *rest, **keywords)
            ) as events:
                async for event in events:
                    if event.type in ("response.completed", "response.incomplete", "response.failed"):
                        response = event.response
                        break
                    if event.type in ("error", "response.error"):
                        raise provider_errors.from_event(event.model_dump(warnings=False), None)
                    if event.type == "response.output_item.done":
                        done.append(event.item)
                    elif event.type == "response.output_text.delta" and is_shown:
                        dialogue.streamed += self._run.stream(event.delta)
                    yield event
        except ModelBehaviorError as error:
            if model is not self._model and not reasons:
                raise endings.broke_off() from error
            if "length" not in reasons:
                raise
            raise _cut_short("length") from error
        except openai.APIError as error:
            if type(error) is not openai.APIError:
                raise
            raise provider_errors.from_event(error.body or error.message, None) from error
        if response is None or (model is not self._model and not reasons):
            raise endings.broke_off()
        if event.type == "response.failed":
            failure = provider_errors.from_event(response.error and response.error.model_dump(), None)
            self._end(step, response.usage, failure)
            raise failure
        self._end(step, response.usage)
        if event.type == "response.incomplete":
            reasons.append(getattr(response.incomplete_details, "reason", None) or "length")
        incomplete = endings.incomplete_for(reasons[-1]) if reasons else None
        if is_outer:
            dialogue.incomplete = incomplete
        # A call that was cut short may lack arguments that matter, so it is never run.
        response.output = [
            item for item in response.output or done if not incomplete or item.type == "message"
        ]
        if incomplete and not response.output:
            raise _cut_short(incomplete)
        dialogue.heard(response.output)
        yield _completed(response)

    async def _begin(self) -> SavedStep:
        name = str(getattr(self._model, "model", type(self._model).__name__))
        # LiteLLM's names begin with their provider.
        url = internals.url_of(self._model)
        provider = "openai" if url or "/" not in name else name.partition("/")[0]
        return await event_loop.in_thread(lambda: self._run.begin_request(name, provider=provider, url=url))

    def _end(self, step: SavedStep, usage: Any, error: Exception | None = None) -> None:
        counts = usage and token_counts(
            usage.input_tokens,
            usage.output_tokens,
            getattr(usage.input_tokens_details, "cached_tokens", 0),
            getattr(usage.output_tokens_details, "reasoning_tokens", 0),
            usage.total_tokens,
            getattr(usage.input_tokens_details, "cache_write_tokens", 0),
        )
        self._run.end_request(step, counts, error)


def _cut_short(reason: str) -> EngineError:
    return EmptyReply(f"The model was cut short before any reply ({reason}).", reason)


def _completed(response: Response) -> ResponseCompletedEvent:
    return ResponseCompletedEvent.model_construct(
        type="response.completed", response=response, sequence_number=0
    )

"""One attempt's model calls: each is counted, and the reply's is streamed."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import BaseChatModel
from langchain_core.outputs import LLMResult

from turnlane.core.jsonio import Json
from turnlane.core.step import SavedStep
from turnlane.engines.frameworks.langgraph import internals
from turnlane.engines.frameworks.langgraph.course import nodes_of
from turnlane.engines.running import RunningAttempt
from turnlane.engines.steps.usage import token_counts


@dataclass
class _Request:
    step: SavedStep
    # The usage of each chunk that counted the input.
    totals: list[Json] = field(default_factory=list)


class Models(BaseCallbackHandler):
    run_inline = raise_error = True
    ignore_chain = True

    def __init__(self, run: RunningAttempt, speaks: Callable[[list[str]], bool]) -> None:
        """`speaks` says of a node, given with those around it, whether its model's text is the reply."""
        self._run, self._speaks = run, speaks
        self._requests: dict[UUID, _Request] = {}
        self._urls: dict[UUID, object] = {}
        self._speaker: UUID | None = None
        self.streamed = ""
        self.on_request: Callable[[], object] = lambda: None

    def on_chat_model_start(self, *_: Any, run_id: UUID, **__: Any) -> None:
        model = internals.caller(BaseChatModel, ("generate", "agenerate", "stream", "astream"))  # type: ignore[type-abstract]
        if hasattr(model, "openai_api_base"):
            self._urls[run_id] = getattr(model, "openai_api_base", None)
            # On a custom base URL, ChatOpenAI by default asks for no usage and takes a broken stream as a reply.
            for name in ("stream_usage", "require_finish_signal"):
                if getattr(model, name, False) is None:
                    setattr(model, name, True)

    def begin(self, run_id: UUID, about: Json) -> None:
        options, metadata = about["invocation_params"] | about["options"], about.get("metadata") or {}
        name = metadata.get("ls_model_name") or options.get("_type") or "unknown"
        nodes = nodes_of(metadata.get("langgraph_checkpoint_ns", ""))
        asker, url = (*nodes, metadata.get("langgraph_step")), self._urls.pop(run_id, None)
        self._requests[run_id] = _Request(
            self._run.begin_request(name, asker, metadata.get("ls_provider"), url)
        )
        if self._run.ledger.parent:
            return
        self.on_request()
        aside = options.get("ls_structured_output_format") or metadata.get("lc_source") == "summarization"
        if self._speaks(nodes) and not (aside or "nostream" in (about.get("tags") or ())):
            self._speaker, self.streamed = run_id, ""

    def on_llm_new_token(self, token: Any, *, run_id: UUID, chunk: Any = None, **_: Any) -> None:
        # Nothing else stops a model that a sync node calls on its thread.
        self._run.check_cancelled()
        message = getattr(chunk, "message", None)
        if (
            (usage := getattr(message, "usage_metadata", None))
            and usage["input_tokens"]
            and run_id in self._requests
        ):
            self._requests[run_id].totals.append(usage)
        if text := message.text if message else token:
            self._run.hooks.model_is_writing()
            if run_id == self._speaker:
                self.streamed += self._run.stream(str(text))

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_: Any) -> None:
        if not (request := self._requests.pop(run_id, None)):
            return
        message = next((getattr(each, "message", None) for each in response.generations[0]), None)
        # LangChain adds up the chunks' usage. If several count the input, they are running totals.
        usage = request.totals[-1] if len(request.totals) > 1 else getattr(message, "usage_metadata", None)
        self._run.end_request(request.step, _usage(usage))

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        if request := self._requests.pop(run_id, None):
            self._run.end_request(request.step, None, error)

    # LangChain's models stream when a handler has these two methods.
    def tap_output_aiter(self, run_id: UUID, output: Any) -> Any:
        return output

    tap_output_iter = tap_output_aiter


class Beginnings(BaseCallbackHandler):
    """Starts each request's step.

    It is separate from `Models` because that may block on the rate limit, and so needs a thread.
    """

    raise_error = True
    ignore_llm = ignore_chain = ignore_agent = ignore_retriever = ignore_custom_event = True

    def __init__(self, models: Models) -> None:
        self._models = models

    def on_chat_model_start(self, serialized: Any, messages: Any, *, run_id: UUID, **about: Any) -> None:
        self._models.begin(run_id, about)


def _usage(usage: Json | None) -> Json | None:
    if not usage:
        return None
    read = usage.get("input_token_details", {})
    return token_counts(
        usage.get("input_tokens"),
        usage.get("output_tokens"),
        read.get("cache_read"),
        usage.get("output_token_details", {}).get("reasoning"),
        usage.get("total_tokens"),
        read.get("cache_creation"),
    )

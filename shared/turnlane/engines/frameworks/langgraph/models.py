"""One attempt's model calls: saved responses are given again, and real ones are streamed and counted."""

import hashlib
import re
import threading
from collections.abc import Container, Sequence
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from langchain_core.outputs import ChatGeneration, ChatResult, LLMResult
from langchain_core.runnables import ensure_config

from turnlane.core.jsonio import Json
from turnlane.core.step import SavedStep
from turnlane.engines.frameworks.langgraph.messages import FIELD, from_chat
from turnlane.engines.running import RunningAttempt
from turnlane.engines.steps.usage import token_counts

_SAVED = "turnlane-saved"


class _SavedResponse(BaseChatModel):
    response: BaseMessage

    @property
    def _llm_type(self) -> str:
        return _SAVED

    def _generate(self, messages: Any, stop: Any = None, run_manager: Any = None, **_: Any) -> ChatResult:
        return ChatResult(generations=[ChatGeneration(message=self.response)])


def _origin(messages: Sequence[BaseMessage], options: Json) -> Json:
    """Which part of the graph asks, and on what task: branches of one node may run side by side."""
    path = ensure_config().get("metadata", {}).get("langgraph_checkpoint_ns", "")
    task = next((each.text for each in reversed(messages) if isinstance(each, HumanMessage)), "")
    return {
        "node": re.sub(r":[^|]*", "", path),
        "tools": bool(options.get("tools")) and not options.get("ls_structured_output_format"),
        "task": hashlib.blake2b(task.encode(errors="replace"), digest_size=4).hexdigest(),
    }


class Models(BaseCallbackHandler):
    run_inline = raise_error = True

    def __init__(self, run: RunningAttempt, nodes: Container[str]) -> None:
        self._run = run
        self._saved = [message for message in run.transcript.all() if message.get("tool_calls")]
        # An approved call goes to the model that made it, unless the graph has changed since.
        origin = run.holds.approved_place.get("origin")
        if origin and origin["node"].partition("|")[0] in nodes:
            self._saved[0] = self._saved[0] | {FIELD: {"origin": origin}}
        self._lock = threading.Lock()
        self._requests: dict[UUID, tuple[SavedStep, Json]] = {}
        self._speaker: UUID | None = None
        self.streamed = ""
        # For each call id, from the latest response that had it.
        self.origins: dict[str | None, Json] = {}

    def stand_in(self, model: BaseChatModel, messages: Sequence[BaseMessage], options: Json) -> BaseChatModel:
        """The model that is to answer in place of the user's."""
        if isinstance(model, _SavedResponse):
            return model
        origin = _origin(messages, options)
        if not self._run.ledger.parent and (response := self._take_saved(origin)):
            self._run.places.answer(origin["node"])
            return _SavedResponse(response=response, cache=False)
        if not hasattr(model, "openai_api_base"):
            return model
        # On a custom base URL, ChatOpenAI by default asks for no usage and takes a broken stream as a reply.
        unset = [
            name for name in ("stream_usage", "require_finish_signal") if getattr(model, name, False) is None
        ]
        return model.model_copy(update=dict.fromkeys(unset, True))

    def _take_saved(self, asking: Json) -> BaseMessage | None:
        with self._lock:
            fitting = []
            for index, message in enumerate(self._saved):
                # Another engine's response goes to the first model that has tools.
                origin = message.get(FIELD, {}).get("origin", asking | {"tools": True})
                if origin and (origin["node"], origin["tools"]) == (asking["node"], asking["tools"]):
                    fitting.append((origin["task"] != asking["task"], index))
            return from_chat(self._saved.pop(min(fitting)[1])) if fitting else None

    def begin(self, run_id: UUID, messages: Sequence[BaseMessage], about: Json) -> None:
        options, metadata = about["invocation_params"] | about["options"], about.get("metadata") or {}
        if options.get("_type") == _SAVED:
            return
        name = metadata.get("ls_model_name") or options.get("_type") or "unknown"
        origin = _origin(messages, options)
        self._requests[run_id] = (
            self._run.begin_request(name, origin["node"], metadata.get("ls_provider")),
            origin,
        )
        aside = options.get("ls_structured_output_format") or metadata.get("lc_source") == "summarization"
        if not (aside or self._run.ledger.parent or "nostream" in (about.get("tags") or ())):
            self._speaker, self.streamed = run_id, ""

    def on_chain_start(self, *_: Any, **__: Any) -> None:
        """A trial that has ended starts no node, even on a thread, or after a node that catches every error."""
        if self._run.places.is_trial:
            self._run.check_cancelled()

    def on_chat_model_start(self, *_: Any, **__: Any) -> None:
        """The `Beginnings` handler deals with this event."""

    def on_llm_new_token(self, token: Any, *, run_id: UUID, chunk: Any = None, **_: Any) -> None:
        # Nothing else stops a model that a sync node calls on its thread.
        self._run.check_cancelled()
        if run_id == self._speaker and (text := chunk.message.text if chunk else token):
            self.streamed += self._run.stream(str(text))

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_: Any) -> None:
        if run_id not in self._requests:
            return
        step, origin = self._requests.pop(run_id)
        message = next((getattr(each, "message", None) for each in response.generations[0]), None)
        if isinstance(message, AIMessage) and not self._run.ledger.parent:
            self.origins |= {call["id"]: origin for call in message.tool_calls}
        self._run.end_request(step, _usage(getattr(message, "usage_metadata", None)))

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        if run_id in self._requests:
            self._run.end_request(self._requests.pop(run_id)[0], None, error)

    # LangChain's models stream when a handler has these two methods.
    def tap_output_aiter(self, run_id: UUID, output: Any) -> Any:
        return output

    tap_output_iter = tap_output_aiter


class Beginnings(BaseCallbackHandler):
    """Separate from `Models` because starting a request may block on the rate limit, and so needs a thread."""

    raise_error = True
    ignore_llm = ignore_chain = ignore_agent = ignore_retriever = ignore_custom_event = True

    def __init__(self, models: Models) -> None:
        self._models = models

    def on_chat_model_start(self, serialized: Any, messages: Any, *, run_id: UUID, **about: Any) -> None:
        self._models.begin(run_id, messages[0], about)


def _usage(usage: Json | None) -> Json | None:
    if not usage:
        return None
    return token_counts(
        usage.get("input_tokens"),
        usage.get("output_tokens"),
        usage.get("input_token_details", {}).get("cache_read"),
        usage.get("output_token_details", {}).get("reasoning"),
        usage.get("total_tokens"),
    )

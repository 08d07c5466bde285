"""Builds one assistant message from a chat completion, whether it comes whole or in chunks."""

import secrets
from typing import Any, Self

from turnlane.core.jsonio import Json, clean, dumps
from turnlane.core.messages import Message, text_of
from turnlane.engines import provider_errors
from turnlane.engines.chat import endings
from turnlane.engines.chat.model import Model
from turnlane.engines.failures import EmptyReply
from turnlane.engines.running import RunningAttempt
from turnlane.engines.steps.usage import token_counts

_TEXT_FIELDS = ("reasoning_content", "reasoning")
_NOT_STORED = ("role", "index", "token_id", "channel")
_BROKEN_OFF = ("error", "abort", "insufficient_system_resource")


class Completion:
    """One model call. As a context manager it records the call as a step, with its usage even if it fails."""

    def __init__(self, run: RunningAttempt, model: Model) -> None:
        self._run = run
        self._step = run.begin_request(model.name, url=model.url)
        self._key = model.key
        self._text: list[str] = []
        self._calls: list[Json] = []
        self._calls_by_index: dict[int, Json] = {}
        # DeepSeek and Gemini refuse a later request that lacks fields of their own, even an empty one.
        self._other: Json = {}
        self._finish_reason: str | None = None
        self._usage: Json | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        self._run.end_request(self._step, _usage(self._usage), error)

    def add(self, chunk: Any) -> None:
        try:
            self._add(chunk[0] if isinstance(chunk, list) else chunk)
        except (AttributeError, LookupError, TypeError) as error:
            raise provider_errors.malformed("something that is not a chat completion") from error

    def _add(self, chunk: Json) -> None:
        if chunk.get("error") or chunk.get("object") == "error":
            raise provider_errors.from_event(chunk.get("error") or chunk, self._key)
        # Some servers send running totals, so the last is kept and never a sum.
        self._usage = chunk.get("usage") or self._usage
        for choice in chunk.get("choices") or ():
            if choice.get("index"):
                continue
            if choice.get("error"):
                raise provider_errors.from_event(choice["error"], self._key)
            whole = "delta" not in choice and "message" in choice
            for name, value in (choice["message"] if whole else choice.get("delta") or {}).items():
                if value:
                    self._add_field(name, value, whole)
                elif name == "reasoning_content" and value == "":
                    self._other.setdefault(name, "")
            if reason := choice.get("finish_reason") or (whole and "stop"):
                self._finish_reason = reason.lower()

    def _add_field(self, name: str, value: Any, whole: bool) -> None:
        if name != "role":
            self._run.hooks.model_is_writing()
        if name in ("content", "refusal"):
            if text := value if isinstance(value, str) else text_of({"content": value}):
                self._text.append(self._run.stream(text))
            if name == "refusal":
                self._other[name] = self._other.get(name, "") + text
        elif name == "tool_calls":
            for piece in value:
                self._add_call(piece, None if whole else piece.get("index"), whole)
        elif name == "reasoning_details" and isinstance(value, list) and not whole:
            for piece in value:
                _add_detail(self._other.setdefault(name, []), piece)
        elif name in self._other and (name in _TEXT_FIELDS or isinstance(value, list)):
            self._other[name] += value
        elif name not in _NOT_STORED:
            self._other[name] = value

    def _add_call(self, piece: Json, index: int | None, whole: bool) -> None:
        function = piece.get("function") or {}
        # Gemini sends no index, or 0 for every call. Then only a new id or name shows that a call begins.
        call = self._calls_by_index.get(index) if index is not None else next(reversed(self._calls), None)
        if call is not None and function.get("name") and call["function"]["name"]:
            new_id = piece.get("id") and piece["id"] != call["id"]
            # Some servers repeat the name with each piece of the arguments.
            ended = index is None or (function.get("arguments") and _is_whole(call["function"]["arguments"]))
            call = None if new_id or (ended and not piece.get("id")) else call
        if call is None or whole:
            call = {"id": "", "type": "function", "function": {"name": "", "arguments": ""}}
            self._calls.append(call)
            if index is not None:
                self._calls_by_index[index] = call
        call["id"] = call["id"] or str(piece.get("id") or "")
        call["function"]["name"] = call["function"]["name"] or str(function.get("name") or "")
        arguments = function.get("arguments") or ""
        call["function"]["arguments"] += arguments if isinstance(arguments, str) else dumps(arguments)
        call.update({k: v for k, v in piece.items() if v and k not in ("id", "type", "function", "index")})

    def finish(self) -> tuple[Message, str | None]:
        """The message, and why it stopped short if it did."""
        if self._finish_reason is None:
            raise endings.broke_off()
        if self._finish_reason in _BROKEN_OFF:
            raise endings.broke_off(f'finish_reason "{self._finish_reason}"')
        incomplete = endings.incomplete_for(self._finish_reason)
        message: Message = {"role": "assistant", "content": "".join(self._text) or None, **self._other}
        # A call that was cut short may lack arguments that matter, so it is never run.
        if self._calls and not incomplete:
            message["tool_calls"] = self._finished_calls()
        elif not "".join(self._text).strip():
            reason = f'The model gave no reply (finish_reason "{self._finish_reason[:50]}").'
            raise EmptyReply(reason, incomplete)
        elif message.get("reasoning_content") == "":
            del message["reasoning_content"]
        try:
            return clean(message), incomplete
        except ValueError as error:
            raise provider_errors.malformed(f"a message that cannot be stored: {error}") from None

    def _finished_calls(self) -> list[Json]:
        seen = {""}
        for call in self._calls:
            if not call["function"]["name"]:
                raise provider_errors.malformed("a tool call with no name")
            if call["id"] in seen:
                call["id"] = f"call_{secrets.token_hex(12)}"
            seen.add(call["id"])
            call["function"]["arguments"] = call["function"]["arguments"] or "{}"
        return self._calls


def _is_whole(arguments: str) -> bool:
    return arguments.rstrip().endswith("}") and isinstance(
        provider_errors.read_detail(arguments.encode(errors="replace")), dict
    )


def _add_detail(details: list[Json], piece: Json) -> None:
    """Add a piece of `reasoning_details` to the block that it belongs to.

    OpenRouter streams one block in pieces that share an index, and its signature fits only the whole.
    """
    place = (piece.get("index"), piece.get("type"))
    same = [each for each in details if (each.get("index"), each.get("type")) == place]
    # Encrypted blocks come whole, and Gemini's all have index 0.
    if not same or place[0] is None or "data" in piece or (same[-1].get("signature") and piece.get("text")):
        details.append(dict(piece))
        return
    for name, value in piece.items():
        if name in ("text", "summary") and isinstance(value, str):
            same[-1][name] = (same[-1].get(name) or "") + value
        elif value:
            same[-1][name] = value


def _usage(usage: object) -> Json | None:
    if not isinstance(usage, dict):
        return None
    read, written = (usage.get(f"{side}_tokens_details") for side in ("prompt", "completion"))
    return token_counts(
        usage.get("prompt_tokens"),
        usage.get("completion_tokens"),
        # DeepSeek has a name of its own for these.
        read.get("cached_tokens") if isinstance(read, dict) else usage.get("prompt_cache_hit_tokens"),
        written.get("reasoning_tokens") if isinstance(written, dict) else 0,
        usage.get("total_tokens"),
        read.get("cache_write_tokens") if isinstance(read, dict) else 0,
    )

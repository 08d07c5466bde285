"""What /v1/chat/completions accepts, and what a request with a session asks for."""

from typing import Annotated, Any, Literal

from flask import request
from pydantic import Field, WithJsonSchema

from turnlane.api.caller import caller
from turnlane.api.inputs import idempotency_key
from turnlane.api.state import state
from turnlane.core.errors import InvalidRequest
from turnlane.core.ids import SessionKey, check_session_id
from turnlane.core.jsonio import Json
from turnlane.core.messages import Message, as_messages, text_of
from turnlane.core.turn_options import TurnOptions
from turnlane.features.chats.asking import Ask
from turnlane.features.chats.known import Said
from turnlane.queue.idempotency import fingerprint
from turnlane.queue.submit import NewTurn
from turnlane.web.protocols.decoding import end_of_replies
from turnlane.web.protocols.openai.requests import MAX_ITEMS, Fields, FunctionTool, Labels, read, unsupported
from turnlane.web.protocols.openai.retries import retry_count, seconds_since_last_try
from turnlane.web.routing import percent_decode

_KEPT_FIELDS = ("role", "content", "name", "tool_calls", "tool_call_id")
_INSTRUCTING = ("system", "developer")


class ChatStreamSettings(Fields):
    include_usage: bool = False
    include_obfuscation: bool = False


class _ModelParams(Fields):
    temperature: float | None = Field(default=None, ge=0, le=2)
    top_p: float | None = Field(default=None, ge=0, le=1)
    presence_penalty: float | None = Field(default=None, ge=-2, le=2)
    frequency_penalty: float | None = Field(default=None, ge=-2, le=2)
    max_tokens: int | None = Field(default=None, ge=1, le=2**31 - 1)
    max_completion_tokens: int | None = Field(default=None, ge=1, le=2**31 - 1)
    stop: str | list[str] | None = None
    seed: int | None = None
    logit_bias: dict[str, float] | None = None
    response_format: Json | None = None
    reasoning_effort: str | None = None
    verbosity: str | None = None
    tool_choice: Annotated[Any, WithJsonSchema({"type": ["string", "object"]})] = None
    parallel_tool_calls: bool | None = None


class NewChatCompletion(_ModelParams):
    model: str = Field(description="The name of an agent.")
    messages: list[Json] = Field(min_length=1, max_length=MAX_ITEMS)
    tools: list[Json] = Field(default=[], max_length=512)
    stream: bool = False
    stream_options: ChatStreamSettings = Field(default_factory=ChatStreamSettings)
    metadata: Labels = Field(default={})
    user: str | None = Field(default=None, max_length=512, description="Kept in the turn's metadata.")
    n: Literal[1] = 1
    logprobs: Literal[False] = False
    modalities: list[Literal["text"]] = Field(default=["text"])
    # These cannot change the reply. Only Turnlane-Session decides what is kept.
    store: bool = False
    service_tier: str | None = None
    safety_identifier: str | None = None
    prompt_cache_key: str | None = None
    prompt_cache_retention: str | None = None
    prompt_cache_options: Json | None = None
    prediction: Json | None = None


def named_session() -> SessionKey | None:
    """The session that the headers name, or None for a request that is to be kept nowhere, such as a front end's for a
    title.
    """
    for name in ("Turnlane-Session", "Turnlane-Scope", "Idempotency-Key"):
        # Every user would share the session that a placeholder names.
        if "{{" in request.headers.get(name, ""):
            raise InvalidRequest(f"The header {name} has a placeholder that was not filled in.", param=name)
    named = request.environ.get("HTTP_TURNLANE_SESSION")
    if not named or request.headers.get("Turnlane-Task"):
        return None
    session_id = check_session_id(percent_decode(named.encode("latin-1")))
    # Open WebUI names its temporary chats so, and gives all those of one connection the same name.
    return None if session_id.startswith("temporary:") else caller().owner.session(session_id)


def new_turn(body: NewChatCompletion, key: SessionKey) -> NewTurn:
    """Make the request's turn, with the whole conversation as its input."""
    state().backend.config.agent_for(key.tenant, body.model, "model")
    given = [
        {name: message[name] for name in _KEPT_FIELDS if message.get(name) is not None}
        | {"content": message.get("content")}
        for message in as_messages(body.messages, param="messages")
    ]
    options: TurnOptions = {}
    if params := body.model_dump(include=set(_ModelParams.model_fields), exclude_none=True):
        options["params"] = params
    if body.tools:
        options["client_tools"] = [_tool(tool, f"tools[{index}]") for index, tool in enumerate(body.tools)]
    if added := [text_of(message) for message in given if message["role"] in _INSTRUCTING]:
        options["added_instructions"] = "\n\n".join(filter(None, added))
    return NewTurn(
        session=key,
        input=[message for message in given if message["role"] not in _INSTRUCTING],
        agent=body.model,
        handoff=True,
        on_busy="enqueue",
        metadata=body.metadata | ({"user": body.user} if body.user else {}),
        options=options,
    )


def read_ask(turn: NewTurn) -> Ask:
    """Work out what a request with a session asks for.

    Its messages have no ids. One is made from what comes before each, so that an edit keeps it.
    """
    given = turn.input
    start = end_of_replies([message["role"] for message in given])
    says_whole = request.headers.get("Turnlane-History") == "whole"
    # With no reply in it, a request may as well be from a client that sends only what is new.
    is_whole = start > 0 or says_whole
    before = [text_of(message) for message in given[:start] if message["role"] == "user"]
    # Front ends rewrite replies, but one that sends only the last few messages needs them to tell places apart.
    before += [text_of(message).strip() for message in given[:1] if message["role"] != "user"]
    said = []
    for message in given[start:]:
        said.append(Said(fingerprint(before) if is_whole else fingerprint("alone", message), message))
        before.append(text_of(message))
    # A front end keeps one key for all the requests of a reply. A call's result is taken only once anyway.
    turn.idempotency_key = idempotency_key() if said else None
    last_call = max((at for at, message in enumerate(given) if message["role"] == "assistant"), default=0)
    return Ask(
        turn=turn,
        said=said,
        results=[_result(message) for message in given[last_call:] if message["role"] == "tool"],
        may_edit=is_whole,
        regenerate="always" if turn.idempotency_key else "if_failed",
        ids="derived" if is_whole else "guessed",
        may_be_partial=not says_whole,
        retry_seconds=seconds_since_last_try() if retry_count() > 0 else None,
        earlier=given[:start] if said else [],
    )


def _result(message: Message) -> Message:
    return {name: message[name] for name in ("role", "tool_call_id", "content")}


def _tool(tool: Json, param: str) -> Json:
    if tool.get("type") != "function" or not isinstance(function := tool.get("function"), dict):
        raise unsupported(f"{param}.type", 'Send only tools as {"type": "function", "function": {...}}.')
    checked = read(FunctionTool, function | {"type": "function"}, f"{param}.function")
    return {"type": "function", "function": checked.model_dump(exclude={"type"}, exclude_none=True)}

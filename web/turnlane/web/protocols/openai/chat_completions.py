"""The route for chat completions, streamed and not."""

from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from datetime import datetime

from flask import Response

from turnlane.api.audit import CHATTING, not_audited
from turnlane.api.caller import caller
from turnlane.api.inputs import Routes
from turnlane.api.responses import data_frame, json_response, sse_response
from turnlane.api.state import state
from turnlane.core.errors import Conflict, InvalidRequest, TurnlaneError, Unavailable
from turnlane.core.ids import new_id
from turnlane.core.jsonio import Json
from turnlane.core.turn import EncodedTurn
from turnlane.features.responses.confirming import discard_or_hold, submit_unkept
from turnlane.features.streams.watching import Watcher
from turnlane.queue.submit import NewTurn
from turnlane.queue.turns import get_turn
from turnlane.web.protocols.items import Call, Text, items_of
from turnlane.web.protocols.openai import retries, shapes
from turnlane.web.protocols.openai.chat_requests import NewChatCompletion, named_session, new_turn, read_ask
from turnlane.web.protocols.openai.response_object import (
    BETWEEN_TEXTS,
    asked_texts,
    question_field,
    reply_text,
)
from turnlane.web.protocols.reply import Reply
from turnlane.web.protocols.sender import Sender
from turnlane.web.protocols.shown import End, Retraction, restarted

routes = Routes("chat_completions", __name__, url_prefix="/v1")
routes.after_request(retries.advise_on_retry)

_AGAIN = (
    "With Turnlane-Session, a request with the same Idempotency-Key or whole conversation gives the reply."
)


@routes.post("/chat/completions")
@routes.body(NewChatCompletion)
@routes.returns(shapes.OpenAIChatCompletion)
@not_audited(CHATTING)
def create_chat_completion(body: NewChatCompletion) -> Response:
    """Answer a conversation. With the header Turnlane-Session, what is new in it is kept in that session."""
    web, owner, key = state(), caller().owner, named_session()
    new = new_turn(body, key or owner.session(new_id("chain")))
    reply = Sender().ask(read_ask(new)) if key else _unkept(new)
    if reply is None:
        message = (
            "messages must end with the user's message, or with results for the session's open tool calls."
        )
        raise InvalidRequest(message, code="nothing_new", param="messages")
    if key is None:
        retries.mark_accepted()
    turn = get_turn(web.backend, owner, reply.turn_ids[0])

    def discard() -> None:
        if key is None:
            discard_or_hold(web.backend, owner, turn)

    if body.stream:
        response = sse_response(_chunks(reply, body, turn, discard), data_frame, last="data: [DONE]\n\n")
    else:
        try:
            response = _whole(retries.wait_while_client_does(web.one(Watcher), owner, turn), body)
        finally:
            discard()
    if key:
        response.headers["Location"] = f"/v1/turns/{turn.id}"
    return response


def _unkept(new: NewTurn) -> Reply:
    web = state()
    if not new.input:
        raise InvalidRequest("messages has nothing but instructions.", param="messages")
    with web.one(Watcher).watch(new.id):
        submit_unkept(web.backend, new)
    return Reply(web.one(Watcher), new.session.owner, [new.id])


def _whole(ended: EncodedTurn, body: NewChatCompletion) -> Response:
    if not ended.is_final:
        if state().one(Watcher).closing:
            raise Unavailable(f"This web process is stopping. {_AGAIN}", code="web_stopping")
        error = TurnlaneError(f"The reply was not ready in time. {_AGAIN}", code="response_not_ready")
        error.status = 504
        raise error
    turn = ended.to_json()
    if ended.status != "completed":
        retries.mark_final()
        raise (
            retries.failure(turn["error"])
            if turn["error"]
            else Conflict("The reply was cancelled.", code="cancelled")
        )
    calls = _calls(turn)
    content = reply_text(turn, _wants_json(body)) or (None if calls else "")
    message = {"role": "assistant", "content": content, "refusal": None} | (
        {"tool_calls": calls} if calls else {}
    )
    choice = {"index": 0, "message": message, "finish_reason": _reason(turn, bool(calls)), "logprobs": None}
    return json_response(
        _head(turn, "chat.completion") | {"choices": [choice], "usage": _usage(turn)} | _asked(turn)
    )


def _chunks(
    reply: Reply, body: NewChatCompletion, first: EncodedTurn, discard: Callable[[], None]
) -> Generator[Json | None, None, None]:
    head, watcher = _head(first.to_json(), "chat.completion.chunk"), state().one(Watcher)
    texts: list[str] = []

    def chunk(reason: str | None = None, **delta: object) -> Json:
        return head | {"choices": [{"index": 0, "delta": delta, "finish_reason": reason}]}

    def end(turn: Json | None) -> Iterator[Json]:
        if error := Sender().failure(turn, watcher.closing):
            yield {"error": error.to_dict()}
        elif turn:
            calls = _calls(turn)
            if _wants_json(body) and turn["output_text"]:
                yield chunk(content=reply_text(turn, True) if turn["question"] else turn["output_text"])
            elif asked := asked_texts(turn):
                yield chunk(content=BETWEEN_TEXTS * bool(texts) + BETWEEN_TEXTS.join(asked))
            yield from (chunk(tool_calls=[call | {"index": index}]) for index, call in enumerate(calls))
            yield chunk(_reason(turn, bool(calls))) | _asked(turn)
            if body.stream_options.include_usage:
                yield head | {"choices": [], "usage": _usage(turn)}

    turn, spoiled = None, False
    try:
        with closing(reply.events()) as events:
            next(events)
            yield None
            yield chunk(role="assistant", content="")
            for event in events:
                if event is None:
                    yield None
                elif isinstance(event, End):
                    turn = event.turn
                elif isinstance(event, Retraction):
                    spoiled = bool(texts)
                elif isinstance(event, Text) and not spoiled and not _wants_json(body):
                    yield chunk(content=BETWEEN_TEXTS * bool(event.is_new and texts) + event.text)
                    texts.append(event.text)
    finally:
        discard()
    # The protocol cannot take text back, and a stream that just ends is a success to its clients.
    if spoiled and turn and turn["status"] == "completed":
        yield {"error": restarted(_AGAIN).to_dict()}
    else:
        yield from end(turn)


def _wants_json(body: NewChatCompletion) -> bool:
    """Whether the reply must be JSON.

    What the agent said before a tool call would spoil that, so only the last text is then sent.
    """
    return (body.response_format or {}).get("type") in ("json_object", "json_schema")


def _head(turn: Json, kind: str) -> Json:
    created = int(datetime.fromisoformat(turn["created_at"]).timestamp())
    return {
        "id": "chatcmpl-" + turn["id"].removeprefix("turn_"),
        "object": kind,
        "created": created,
        "model": turn["agent"],
    }


def _asked(turn: Json) -> Json:
    """The turn's question and approvals, as extra fields.

    The protocol has no place for them, and its clients pass on a field that they do not know.
    """
    return question_field(turn) | ({"approvals": turn["approvals"]} if turn.get("approvals") else {})


def _calls(turn: Json) -> list[Json]:
    """The tool calls that the client is to run.

    Calls of the agent's own tools are left out, or the client would try to run them.
    """
    return [
        {"id": item.id, "type": "function", "function": {"name": item.name, "arguments": item.arguments}}
        for item in items_of(turn["output"] or [], completed=not turn["skipped"])
        if isinstance(item, Call) and item.for_client
    ]


def _reason(turn: Json, has_calls: bool) -> str:
    return turn["incomplete"] or ("tool_calls" if has_calls else "stop")


def _usage(turn: Json) -> Json:
    usage = turn["usage"] or {}
    return {
        "prompt_tokens": usage.get("input_tokens", 0),
        "completion_tokens": usage.get("output_tokens", 0),
        "total_tokens": usage.get("total_tokens", 0),
        "prompt_tokens_details": {"cached_tokens": usage.get("cached_tokens", 0)},
        "completion_tokens_details": {"reasoning_tokens": usage.get("reasoning_tokens", 0)},
    }

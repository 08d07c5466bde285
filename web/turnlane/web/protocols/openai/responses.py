"""Routes for responses: create, retrieve, resume, cancel and delete."""

from contextlib import nullcontext, suppress

from flask import Response, request

from turnlane.api.audit import CHATTING, audited, audited_read, not_audited
from turnlane.api.caller import caller, needs
from turnlane.api.inputs import MAX_BODY_BYTES, Routes, idempotency_key
from turnlane.api.responses import error_response, json_response
from turnlane.api.state import state
from turnlane.core import jsonio
from turnlane.core.errors import InvalidRequest, NotFound
from turnlane.core.ids import new_id
from turnlane.core.jsonio import Json
from turnlane.core.roles import Role
from turnlane.features.responses import stored
from turnlane.features.responses.starting import submit_to_chain, submit_to_conversation
from turnlane.features.responses.stored import (
    StoredResponse,
    discard_response,
    find_unanswered,
    get_response,
    no_response,
)
from turnlane.features.streams.watching import Watcher
from turnlane.queue.cancel import cancel
from turnlane.queue.idempotency import fingerprint
from turnlane.queue.submit import NewTurn
from turnlane.web.protocols.openai import retries, shapes
from turnlane.web.protocols.openai.input_items import read_items
from turnlane.web.protocols.openai.items import input_items, message_id_of, page_of
from turnlane.web.protocols.openai.requests import MAX_ITEMS, ItemPage, NewResponse, Retrieval
from turnlane.web.protocols.openai.response_object import response_id_of, response_json, turn_id_of
from turnlane.web.protocols.openai.settings import turn_options
from turnlane.web.protocols.openai.streaming import stream_response

routes = Routes("responses", __name__, url_prefix="/v1")
routes.after_request(retries.advise_on_retry)


@routes.post("/responses")
@routes.body(NewResponse)
@routes.returns(shapes.OpenAIResponse)
@not_audited(CHATTING)
def create_response(body: NewResponse) -> Response:
    """Create a response. With `stream`, the answer is server-sent events."""
    web, owner = state(), caller().owner
    stored = _submit(body)
    if body.background and not body.stream:
        return _answer(stored)

    def discard() -> None:
        if not body.store:
            discard_response(web.backend, owner, stored.turn)

    if body.stream:
        return stream_response(web.one(Watcher), owner, stored, on_end=discard)
    try:
        turn = retries.wait_while_client_does(web.one(Watcher), owner, stored.turn)
    finally:
        discard()
    # A 200 with no output would look like an empty reply to clients that never read the status.
    if not turn.is_final:
        answer = error_response(
            (retries.web_stopping if web.one(Watcher).closing else retries.not_ready)(stored)
        )
    elif turn.status == "failed":
        retries.mark_final()
        answer = error_response(retries.failure(turn.to_json()["error"]))
    else:
        return _answer(stored._replace(turn=turn))
    if body.store:
        answer.headers["Location"] = f"/v1/responses/{response_id_of(turn.id)}"
    return answer


@routes.get("/responses/<response_id>")
@routes.query(Retrieval)
@routes.returns(shapes.OpenAIResponse)
@audited_read("response.read", staff_only=True)
def retrieve_response(response_id: str, query: Retrieval) -> Response:
    """Read a response, or with `stream` get its events from any point."""
    stored, after = _find(response_id), query.starting_after
    if query.stream:
        return stream_response(
            state().one(Watcher), caller().owner, stored, after=after, by_word=after is None
        )
    if after is not None:
        raise InvalidRequest("starting_after resumes a stream. Add stream=true.", param="starting_after")
    return _answer(stored)


@routes.post("/responses/<response_id>/cancel")
@needs(Role.SUPPORT)
@routes.returns(shapes.OpenAIResponse)
@audited("response.cancelled")
def cancel_response(response_id: str) -> Response:
    """Cancel a response. One that has ended is returned as it is."""
    stored = _find(response_id)
    return _answer(stored._replace(turn=cancel(state().backend, caller().owner, stored.turn.id)))


@routes.delete("/responses/<response_id>")
@routes.returns(shapes.OpenAIDeleted)
@audited("response.deleted")
def delete_response(response_id: str) -> Response:
    """Delete a response, and take its input and output out of every history that has them."""
    stored.delete_response(state().backend, caller().owner, turn_id_of(response_id))
    return json_response({"id": response_id, "object": "response", "deleted": True})


@routes.get("/responses/<response_id>/input_items")
@routes.query(ItemPage)
@routes.returns(shapes.OpenAIItemList)
@audited_read("response.read", staff_only=True)
def list_input_items(response_id: str, query: ItemPage) -> Response:
    """List the items that were sent with a response."""
    stored = _find(response_id)
    items = input_items(stored.turn.to_json(), stored.options)
    return json_response(page_of(items[::-1] if query.order == "desc" else items, query))


@routes.post("/responses/compact")
@routes.post("/responses/input_tokens")
@routes.doc(hide=True)
@not_audited("It only refuses.")
def refuse_route() -> Response:
    """Without this they would be taken for a response's id, and get 405."""
    message = "Turnlane neither compacts nor counts tokens on request. Set `context` on the agent instead."
    raise NotFound(message, code="route_not_found")


def _submit(body: NewResponse) -> StoredResponse:
    web, owner = state(), caller().owner
    conversation = _conversation_id(body)
    agent = web.backend.config.agent_for(owner.tenant, body.model, "model")
    messages, options = read_items(_with_references_resolved(body.input), "input")
    options = turn_options(body, agent, conversation) | options
    if not messages and conversation is None and body.previous_response_id is None and not body.instructions:
        raise InvalidRequest("input is missing. Send text or a list of items.", param="input")
    if body.background and not body.store:
        raise InvalidRequest("A background response must be stored, to be retrieved.", param="store")
    replies = [index for index, message in enumerate(messages) if message["role"] == "assistant"]
    if conversation is None and replies and (start := replies[-1] + 1) < len(messages):
        # The client keeps the history itself. Agents see it as history, and the context window trims it.
        options["preamble"], messages = messages[:start], messages[start:]
    new = NewTurn(
        session=owner.session(new_id("chain") if conversation is None else conversation),
        input=messages,
        agent=body.model,
        handoff=True,
        on_busy="enqueue",
        metadata=body.metadata,
        options=options,
        idempotency_key=idempotency_key(),
    )
    previous = None if body.previous_response_id is None else turn_id_of(body.previous_response_id)
    if body.store and not new.idempotency_key and "X-Stainless-Retry-Count" in request.headers:
        mark = options["request"] = fingerprint(new.fingerprint(), new.metadata)[:32]
        if conversation is None:
            new.session = owner.session(new_id(f"chain_{mark}"))
        if retries.retry_count() > 0 and (
            earlier := find_unanswered(web.backend, new, previous, retries.seconds_since_last_try())
        ):
            retries.mark_accepted()
            return earlier
    # A process at its limit of waiting clients must refuse before it accepts the turn.
    with web.one(Watcher).watch(new.id) if body.stream or not body.background else nullcontext():
        if conversation is None:
            turn = submit_to_chain(web.backend, new, previous, store=body.store)
        else:
            turn = submit_to_conversation(web.backend, new)
    retries.mark_accepted()
    # An idempotency key may lead to a response that has been deleted since.
    return StoredResponse(turn, options) if turn.id == new.id else get_response(web.backend, owner, turn.id)


def _with_references_resolved(items: object) -> object:
    """Replace each `item_reference` with the stored item.

    A client that has a response stored sends back only the ids of its output.
    """
    if not isinstance(items, list) or len(items) > MAX_ITEMS:
        return items
    resolved: list[object] = []
    room = MAX_BODY_BYTES
    for index, item in enumerate(items):
        if isinstance(item, dict) and item.get("type") == "item_reference":
            item = _referenced(str(item.get("id")), f"input[{index}].id")
            if (room := room - len(jsonio.dumps(item))) < 0:
                raise InvalidRequest("The items that input refers to are too large together.", param="input")
        resolved.append(item)
    return resolved


def _referenced(item_id: str, param: str) -> Json:
    with suppress(NotFound):
        stored = _find("resp_" + message_id_of(item_id).removeprefix("msg_").rpartition("_")[0])
        turn = stored.turn.to_json()
        for item in (*response_json(turn, stored.options)["output"], *input_items(turn, stored.options)):
            if item["id"] == item_id:
                return dict(item)
    message = f"{param} is not an item of a stored response of this scope. It may have been deleted."
    raise InvalidRequest(message, code="item_not_found", param=param)


def _conversation_id(body: NewResponse) -> str | None:
    if body.conversation is None:
        return None
    named = body.conversation.get("id") if isinstance(body.conversation, dict) else body.conversation
    if not isinstance(named, str):
        raise InvalidRequest('conversation must be an id, or {"id": ...}.', param="conversation")
    if body.previous_response_id is not None:
        raise InvalidRequest("Send conversation or previous_response_id, not both.", param="conversation")
    if not body.store:
        raise InvalidRequest("A conversation stores its responses. Leave out one of the two.", param="store")
    return named


def _find(response_id: str) -> StoredResponse:
    stored = get_response(state().backend, caller().owner, turn_id_of(response_id))
    if not stored.options["response"]["store"]:
        raise no_response()
    return stored


def _answer(stored: StoredResponse) -> Response:
    return json_response(response_json(stored.turn.to_json(), stored.options))

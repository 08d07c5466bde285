"""Routes for conversations and their items. A conversation is the session with the same id."""

from functools import partial

from flask import Response

from turnlane.api.audit import CHATTING, audited, audited_read, not_audited
from turnlane.api.caller import caller
from turnlane.api.inputs import Routes, idempotency_key
from turnlane.api.responses import json_response
from turnlane.api.state import state
from turnlane.core.errors import Conflict, Overloaded
from turnlane.core.ids import new_id
from turnlane.core.jsonio import Json
from turnlane.core.pages import Order
from turnlane.core.turn import EncodedTurn
from turnlane.features.responses import conversations
from turnlane.features.responses.conversations import (
    StoredMessage,
    list_stored,
    read_conversation,
    set_metadata,
)
from turnlane.features.responses.starting import submit_to_conversation
from turnlane.features.sessions.erasing import erase_session
from turnlane.features.streams.watching import Watcher
from turnlane.queue.sessions import SessionRow
from turnlane.queue.submit import NewTurn
from turnlane.queue.turns import get_turn
from turnlane.web.protocols.openai import items, retries, shapes
from turnlane.web.protocols.openai.input_items import read_items
from turnlane.web.protocols.openai.requests import (
    ConversationUpdate,
    Including,
    ItemPage,
    NewConversation,
    NewItems,
)

routes = Routes("conversations", __name__, url_prefix="/v1")
routes.after_request(retries.advise_on_retry)


@routes.post("/conversations")
@routes.body(NewConversation)
@routes.returns(shapes.OpenAIConversation)
@not_audited(CHATTING)
def create_conversation(body: NewConversation) -> Response:
    """Create a conversation, with any first items."""
    backend, first = state().backend, _append(new_id("conv"), body.items)
    session = conversations.create_conversation(backend, first, body.metadata, idempotency_key())
    retries.mark_accepted()
    if first.input and session.id == first.session.id:
        _wait_until_stored(get_turn(backend, caller().owner, first.id))
    return _answer(session)


@routes.get("/conversations/<conversation_id>")
@routes.returns(shapes.OpenAIConversation)
@audited_read("session.read", staff_only=True)
def retrieve_conversation(conversation_id: str) -> Response:
    """Read a conversation."""
    return _answer(read_conversation(state().backend, caller().owner.session(conversation_id)))


@routes.post("/conversations/<conversation_id>")
@routes.body(ConversationUpdate)
@routes.returns(shapes.OpenAIConversation)
@audited("session.changed")
def update_conversation(conversation_id: str, body: ConversationUpdate) -> Response:
    """Replace a conversation's metadata."""
    key = caller().owner.session(conversation_id)
    return _answer(set_metadata(state().backend, key, body.metadata))


@routes.delete("/conversations/<conversation_id>")
@routes.returns(shapes.OpenAIDeleted)
@audited("session.erased")
def delete_conversation(conversation_id: str) -> Response:
    """Erase a conversation with its items, its responses and those that branched from them."""
    backend, key = state().backend, caller().owner.session(conversation_id)
    read_conversation(backend, key)
    erase_session(backend, key)
    return json_response({"id": conversation_id, "object": "conversation.deleted", "deleted": True})


@routes.post("/conversations/<conversation_id>/items")
@routes.query(Including)
@routes.body(NewItems)
@routes.returns(shapes.OpenAIItemList)
@audited("messages.appended")
def create_items(conversation_id: str, query: Including, body: NewItems) -> Response:
    """Append items, behind the conversation's unfinished responses."""
    new = _append(conversation_id, body.items)
    new.idempotency_key = idempotency_key()
    turn = submit_to_conversation(state().backend, new)
    retries.mark_accepted()
    _wait_until_stored(turn)
    return json_response(items.item_list(items.input_items(turn.to_json(), new.options or {})))


@routes.get("/conversations/<conversation_id>/items")
@routes.query(ItemPage)
@routes.returns(shapes.OpenAIItemList)
@audited_read("session.read")
def list_items(conversation_id: str, query: ItemPage) -> Response:
    """List a conversation's items, newest first."""
    stored, has_more = _read(conversation_id, query.after, query.limit, query.order)
    step = -1 if query.order == "desc" else 1
    return json_response(
        items.page_of([item for row in stored for item in items.items_of(row)[::step]], query, has_more)
    )


@routes.get("/conversations/<conversation_id>/items/<item_id>")
@routes.query(Including)
@routes.returns(shapes.OpenAIItem)
@audited_read("session.read", staff_only=True)
def retrieve_item(conversation_id: str, item_id: str, query: Including) -> Response:
    """Read an item."""
    return json_response(items.find_item(_read(conversation_id, item_id, 0)[0], item_id))


@routes.delete("/conversations/<conversation_id>/items/<item_id>")
@routes.returns(shapes.OpenAIConversation)
@audited("message.deleted")
def delete_item(conversation_id: str, item_id: str) -> Response:
    """Delete an item, from the history and from the response that it belongs to."""
    key, cut = caller().owner.session(conversation_id), partial(items.without_item, item_id=item_id)
    return _answer(conversations.delete_item(state().backend, key, items.message_id_of(item_id), cut))


def _append(conversation_id: str, given: list[Json]) -> NewTurn:
    messages, options = read_items(given, "items")
    key = caller().owner.session(conversation_id)
    return NewTurn(session=key, kind="append", input=messages, on_busy="enqueue", options=options)


def _wait_until_stored(turn: EncodedTurn) -> None:
    """Wait for an append's turn, so that the client can read its items back at once.

    The turn is committed already, so the wait may be cut short.
    """
    try:
        turn = retries.wait_while_client_does(state().one(Watcher), caller().owner, turn)
    except Overloaded:
        return
    if turn.status in ("failed", "cancelled"):
        error = turn.to_json()["error"] or {"message": "Their turn was cancelled.", "code": "cancelled"}
        raise Conflict(f"The items were not stored. {error['message']}", code=error["code"])


def _read(
    conversation_id: str, item_id: str | None, count: int, order: Order = "asc"
) -> tuple[list[StoredMessage], bool]:
    first_id = None if item_id is None else items.message_id_of(item_id)
    return list_stored(state().backend, caller().owner.session(conversation_id), first_id, count, order)


def _answer(session: SessionRow) -> Response:
    created_at = int(session.created_at.timestamp())
    return json_response(
        {"id": session.id, "object": "conversation", "created_at": created_at, "metadata": session.metadata}
    )

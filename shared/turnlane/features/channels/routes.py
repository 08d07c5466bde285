"""The platforms' webhooks, and the health of channels."""

from collections.abc import Iterator
from contextlib import suppress

from flask import Response, request
from werkzeug.exceptions import RequestEntityTooLarge

from turnlane.api.audit import CHATTING, NO_TEXT, not_audited
from turnlane.api.caller import caller
from turnlane.api.inputs import Routes
from turnlane.api.requests import Page
from turnlane.api.responses import json_response
from turnlane.api.shapes import list_of
from turnlane.api.state import state
from turnlane.core.errors import Forbidden, NotFound, TooLarge
from turnlane.features.channels.adapter import Adapter
from turnlane.features.channels.configured import Channels
from turnlane.features.channels.events import Event, Webhook
from turnlane.features.channels.health import list_channels as read_health
from turnlane.features.channels.receiving import Receiver
from turnlane.features.channels.types import ChannelHealth
from turnlane.queue.backend import Backend

routes = Routes("channels", __name__)

# Meta's batches are the largest, at up to 3 MB.
_MAX_WEBHOOK_BYTES = 4 * 2**20
_FORGED = "A request was refused as forged or stale. If the platform sent it, check the secret that secret_env names."


def _channels(backend: Backend) -> Channels:
    return Channels(backend.config)


@routes.get("/v1/channels")
@routes.query(Page)
@routes.returns(list_of(ChannelHealth))
@not_audited(NO_TEXT)
def list_channels(query: Page) -> Response:
    """List the tenant's channels, with their health."""
    return json_response(read_health(state().backend, caller().owner.tenant, query.page))


@routes.route("/channels/<name>", methods=["GET", "POST"])
@routes.doc(hide=True)
@not_audited(CHATTING)
def webhook(name: str) -> Response:
    """Takes no API key: the channel's adapter checks the platform's signature."""
    channel = state().one(_channels).by_name.get(name)
    if channel is None or channel.adapter.settings.poll:
        raise NotFound("There is no such channel, or it polls and has no webhook.", code="channel_not_found")
    body = _read_body()
    headers = {key.lower(): value for key, value in request.headers.items()}
    given, receiver = Webhook(request.method, headers, request.args.to_dict(), body), state().one(Receiver)
    if not channel.adapter.verify(given):
        if request.method == "POST":
            receiver.health.note(channel, "receive", _FORGED)
        raise Forbidden("The signature is wrong, or the request is too old.", code="invalid_signature")
    if request.method == "POST":
        receiver.take(channel, _parsed(channel.adapter, given))
    text, media_type = channel.adapter.respond(given)
    return Response(text, mimetype=media_type, headers={"X-Content-Type-Options": "nosniff"})


def _parsed(adapter: Adapter, given: Webhook) -> Iterator[Event]:
    """Parse the webhook only as its events are read, so that an error is raised where the receiver handles it."""
    yield from adapter.parse(given)


def _read_body() -> bytes:
    request.max_content_length = _MAX_WEBHOOK_BYTES + 1
    with suppress(RequestEntityTooLarge):
        if len(body := request.get_data()) <= _MAX_WEBHOOK_BYTES:
            return body
    raise TooLarge(f"A webhook can have up to {_MAX_WEBHOOK_BYTES // 2**20} MiB.")


# The platform may add query parameters of its own, which must not be refused as stray.
vars(webhook)["takes_query"] = True

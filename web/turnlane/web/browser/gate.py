"""Answers browsers before any route can: preflights, and every request that carries a browser token.

A token never reaches a route's own view, so a route added later is closed to it.
"""

import time
from contextlib import suppress
from functools import partial

from flask import Response, after_this_request, current_app, request
from werkzeug.exceptions import HTTPException

from turnlane.api.caller import bearer
from turnlane.api.connection import admit_as
from turnlane.api.state import WebState, state
from turnlane.config.origins import ANY_ORIGIN
from turnlane.core.errors import Forbidden, Unauthorized
from turnlane.features.access.browser_tokens import TOKEN_PREFIX, BrowserToken, find_token
from turnlane.features.access.keys import KeyChecker, hash_key
from turnlane.process.requester import requester
from turnlane.queue.sessions import no_session
from turnlane.web.auth import authenticate, is_open
from turnlane.web.browser.views import VIEWS

_PREFLIGHT = {
    "Access-Control-Allow-Methods": "GET, POST, PUT, DELETE",
    "Access-Control-Allow-Headers": (
        "Authorization, Content-Type, Idempotency-Key, Last-Event-ID, User-Agent, traceparent, tracestate"
    ),
    "Access-Control-Max-Age": "7200",
}


def admit() -> Response | None:
    """Run before every request: answer a preflight or a browser token here, or check the API key.

    Returns None to let the request go on to its route.
    """
    environ = request.environ
    # Clear the value left by an earlier request on the same connection.
    requester.set(None)
    if (
        is_open(request.endpoint)
        if request.endpoint
        else not environ["PATH_INFO"].lstrip("/").startswith("v1/")
    ):
        return None
    credential = bearer()
    if not credential:
        if request.method == "OPTIONS" and "HTTP_ACCESS_CONTROL_REQUEST_METHOD" in environ:
            return _preflight()
        # EventSource cannot send headers. An API key is never taken from a URL, which proxies log.
        if request.method == "GET" and "token" in request.args:
            return _serve(request.args["token"])
    elif credential.startswith(TOKEN_PREFIX):
        return _serve(credential)
    authenticate(credential)
    return None


def _preflight() -> Response:
    _allow_origin()
    try:
        adapter = current_app.url_map.bind_to_environ(request.environ)
        endpoint, _ = adapter.match(method=request.headers["Access-Control-Request-Method"])
    except HTTPException:
        endpoint = None
    if endpoint not in VIEWS:
        raise _closed()
    return Response(status=204, headers=_PREFLIGHT)


def _serve(credential: str) -> Response:
    _allow_origin()
    web = state()
    token = _check(web, credential)
    admit_as(
        token.session.tenant,
        partial(_check_alive, web, token),
        token.session,
        partial(_check, web, credential),
    )
    view = VIEWS.get(request.endpoint or "")
    if view is None:
        raise _closed()
    arguments = dict(request.view_args or {})
    if arguments.pop("session_id", token.session.id) != token.session.id:
        raise no_session()
    response = view(token, **arguments)
    response.headers["Cache-Control"] = "no-store"
    return response


def _check(web: WebState, credential: str) -> BrowserToken:
    return _check_alive(web, find_token(web.backend, hash_key(credential)))


def _check_alive(web: WebState, token: BrowserToken | None) -> BrowserToken:
    with suppress(Unauthorized):
        if token and time.monotonic() < token.deadline and web.one(KeyChecker).check_hash(token.key_hash):
            return token
    raise Unauthorized(
        "This browser token is unknown, expired or revoked. Ask your backend for a new one.",
        code="invalid_token",
    )


def _allow_origin() -> None:
    """Refuse a page of an origin that is not allowed, and add the CORS headers for one that is.

    Errors get the headers too, or a page could not tell an expired token from a lost connection.
    """
    origin, allowed = request.origin, state().backend.settings.cors_origins
    if origin is None or origin.partition("://")[2] == request.host:
        return
    if origin not in allowed and ANY_ORIGIN not in allowed:
        # A simple POST has no preflight, so leaving the headers out would not stop it.
        raise Forbidden("This page's origin is not in TURNLANE_CORS_ORIGINS.", code="origin_not_allowed")

    @after_this_request
    def add_headers(response: Response) -> Response:
        response.headers["Access-Control-Allow-Origin"] = origin
        response.headers["Access-Control-Expose-Headers"] = "Location, Retry-After"
        response.vary.add("Origin")
        return response


def _closed() -> Forbidden:
    return Forbidden(
        "A browser token can submit text to its session and read its text. This route needs an API key.",
        code="browser_token_not_allowed",
    )

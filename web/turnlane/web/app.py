"""Builds the Flask application."""

from importlib import import_module
from importlib.metadata import version

from apiflask import APIFlask
from werkzeug.exceptions import HTTPException

from turnlane.api.inputs import MAX_BODY_BYTES, refuse_stray_query
from turnlane.api.responses import error_response
from turnlane.api.state import WebState
from turnlane.features.installed import route_modules
from turnlane.features.streams.watching import Watcher
from turnlane.queue.backend import Backend
from turnlane.tracing.spans import is_tracing
from turnlane.web import health
from turnlane.web.browser.gate import admit
from turnlane.web.console import routes as console
from turnlane.web.openapi import complete_document
from turnlane.web.protocols.ag_ui import routes as ag_ui
from turnlane.web.protocols.ai_sdk import routes as ai_sdk
from turnlane.web.protocols.openai import chat_completions, conversations, models, responses
from turnlane.web.routing import Segment, match_undecoded
from turnlane.web.traces import trace_requests


def create_app(backend: Backend) -> APIFlask:
    # APIFlask's documentation page loads scripts from another host.
    app = APIFlask(
        __name__,
        title="Turnlane",
        version=version("turnlane"),
        docs_path=None,
        static_folder=None,  # type: ignore[arg-type]
    )
    app.config.update(
        MAX_CONTENT_LENGTH=MAX_BODY_BYTES,
        OPENAPI_VERSION="3.1.0",
        AUTO_OPERATION_ID=True,
        AUTO_VALIDATION_ERROR_RESPONSE=False,
        AUTO_404_RESPONSE=False,
        AUTO_SERVERS=False,
    )
    app.extensions["turnlane"] = web = WebState(backend)
    # It subscribes to signals, which must have happened before the first client waits for one.
    web.one(Watcher)
    app.url_map.converters["default"] = Segment
    # Merging would redirect /v1/sessions//turns to the session called "turns".
    app.url_map.merge_slashes = False
    app.wsgi_app = match_undecoded(app.wsgi_app)  # type: ignore[method-assign, assignment]
    if is_tracing():
        trace_requests(app)
    app.before_request(admit)
    app.register_error_handler(HTTPException, error_response)
    app.register_error_handler(Exception, error_response)
    app.spec_processor(complete_document)

    for routes in dict.fromkeys(import_module(name).routes for name in route_modules()):
        app.register_blueprint(routes)
        app.before_request_funcs[routes.name].append(refuse_stray_query)
    for module in (health, responses, conversations, models, chat_completions, ai_sdk, ag_ui, console):
        app.register_blueprint(module.routes)
    app.register_blueprint(console.front_door)
    return app

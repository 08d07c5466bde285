"""Serves the console's files. They hold no data, so they need no key."""

import base64
import hashlib
from pathlib import Path

from apiflask import APIBlueprint
from flask import Response, redirect, send_from_directory
from werkzeug.wrappers import Response as BaseResponse

from turnlane.transcripts.comparing.report.page import CONTENT_SECURITY_POLICY as REPORT_POLICY

routes = APIBlueprint("console", __name__, url_prefix="/console", enable_openapi=False)
front_door = APIBlueprint("console_door", __name__, enable_openapi=False)

_FILES = Path(__file__).with_name("static")
# With no Trusted Types policy allowed, the browser refuses every way of turning a string into markup.
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; media-src blob:; "
    "connect-src 'self'; frame-src 'self'; frame-ancestors 'none'; base-uri 'none'; form-action 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)

_SHOW_REPORT = (
    "onmessage = ({source, data}) => "
    "{ if (source === parent) { document.open(); document.write(data); document.close(); } }"
)
_SHOW_REPORT_HASH = base64.b64encode(hashlib.sha256(_SHOW_REPORT.encode()).digest()).decode()
_FRAME_POLICY = (
    REPORT_POLICY.replace("script-src ", f"script-src 'sha256-{_SHOW_REPORT_HASH}' ")
    + "; frame-ancestors 'self'; sandbox allow-scripts"
)


@front_door.get("/")
def to_console() -> BaseResponse:
    return redirect("console")


@routes.get("")
def page() -> Response:
    return send_from_directory(_FILES, "index.html")


@routes.get("/")
def page_with_slash() -> BaseResponse:
    """The page's addresses are relative, so that it also works behind a proxy's path prefix."""
    return redirect("../console")


@routes.get("/report-frame")
def report_frame() -> Response:
    """Becomes the replay report that the console posts to it.

    A blob or srcdoc frame would inherit the console's policy, which forbids the report's inline script.
    The sandbox gives this one an origin of its own, which cannot read the stored key.
    """
    text = f"<!doctype html><title>Replay report</title><script>{_SHOW_REPORT}</script>"
    return Response(text, headers={"Content-Security-Policy": _FRAME_POLICY})


@routes.get("/<path:name>")
def file(name: str) -> Response:
    return send_from_directory(_FILES, name)


@routes.after_request
def protect(response: Response) -> Response:
    response.headers.setdefault("Content-Security-Policy", _POLICY)
    response.headers["X-Content-Type-Options"] = "nosniff"
    response.headers["Referrer-Policy"] = "no-referrer"
    response.headers["Cache-Control"] = "no-cache"
    return response

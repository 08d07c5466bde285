"""Matching routes before the path is decoded, so that `bob%2Fmessages` is a session and not bob's messages."""

from collections.abc import Iterable
from typing import TYPE_CHECKING
from urllib.parse import unquote_to_bytes, urlsplit

from werkzeug.routing import BaseConverter

if TYPE_CHECKING:
    from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment


# PostgreSQL refuses NUL and bytes that are not UTF-8. As U+FFFD, different ids would name one session;
# as a control character they are refused as a name and match no stored id.
_UNSTORABLE = dict.fromkeys([0, *range(0xDC80, 0xDD00)], "\x01")


def percent_decode(raw: str | bytes) -> str:
    return unquote_to_bytes(raw).decode(errors="surrogateescape").translate(_UNSTORABLE)


class Segment(BaseConverter):
    """Every variable part of a route, decoded after it has matched."""

    def to_python(self, value: str) -> str:
        return percent_decode(value)


def match_undecoded(app: "WSGIApplication") -> "WSGIApplication":
    def with_raw_path(environ: "WSGIEnvironment", start_response: "StartResponse") -> Iterable[bytes]:
        target = environ["RAW_URI"]
        path = target.partition("?")[0] if target.startswith("/") else urlsplit(target).path
        environ["PATH_INFO"] = path.removeprefix(environ.get("SCRIPT_NAME", ""))
        return app(environ, start_response)

    return with_raw_path

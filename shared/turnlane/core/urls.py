"""Checking a URL, and showing it without its password."""

import re
from urllib.parse import urlsplit

_HIDDEN = "***"
_CREDENTIALS = re.compile(r"(?P<scheme>[^/]*//)(?P<user>[^/?#:]*:)?[^/?#]*@")


def is_http_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def without_password(url: str) -> str:
    """Replace the URL's password with ***. A user name with no password is hidden too, as it is usually a token."""
    if not (found := _CREDENTIALS.match(url)):
        return url
    # "TOKEN:@host" is another way to send a token.
    user = "" if found[0] == f"{found['scheme']}{found['user']}@" else found["user"] or ""
    return f"{found['scheme']}{user}{_HIDDEN}@{url[found.end() :]}"


def has_hidden_password(url: str) -> bool:
    return bool(_CREDENTIALS.match(url)) and without_password(url) == url

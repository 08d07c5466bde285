"""Showing a URL without its password."""

import re

_HIDDEN = "***"
_CREDENTIALS = re.compile(r"(?P<scheme>[^/]*//)(?P<user>[^/?#:]*:)?[^/?#]*@")


def without_password(url: str) -> str:
    """A user name with no password is hidden too, since it is usually a token."""
    if not (found := _CREDENTIALS.match(url)):
        return url
    # "TOKEN:@host" is another way to send a token.
    user = "" if found[0] == f"{found['scheme']}{found['user']}@" else found["user"] or ""
    return f"{found['scheme']}{user}{_HIDDEN}@{url[found.end() :]}"


def has_hidden_password(url: str) -> bool:
    return bool(_CREDENTIALS.match(url)) and without_password(url) == url

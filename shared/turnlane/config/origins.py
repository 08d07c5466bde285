"""Web origins, written as a browser writes its Origin header."""

from urllib.parse import urlsplit

ANY_ORIGIN = "*"
_DEFAULT_PORTS = {"http": ":80", "https": ":443"}


def as_origin(entry: str) -> str:
    """Normalise an entry of TURNLANE_CORS_ORIGINS. Raises ValueError for one that no browser would send."""
    if entry == ANY_ORIGIN:
        return entry
    parts = urlsplit(entry.lower())
    has_more = parts.path not in ("", "/") or parts.query or parts.fragment or parts.username
    if not parts.scheme or not parts.hostname or parts.port == 0 or has_more or "*" in entry:
        raise ValueError(
            f'has "{entry}", which is not an origin. Write a scheme and a host, with no path or wildcard, '
            "as in: https://shop.example,http://localhost:3000"
        )
    host = parts.netloc.removesuffix(_DEFAULT_PORTS.get(parts.scheme, ""))
    return f"{parts.scheme}://{host.encode('idna').decode()}"

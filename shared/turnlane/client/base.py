"""What the blocking and the asynchronous client have in common."""

import copy
import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Generic, Self, TypeVar

from turnlane.client.exchange import Server
from turnlane.core.urls import without_password

Http = TypeVar("Http")
Method = TypeVar("Method", bound=Callable[..., object])


@dataclass(eq=False)
class Resource(Generic[Http]):
    _server: Server
    _http: Http


class BaseClient(Resource[Http]):
    def __init__(
        self,
        url: str | None = None,
        api_key: str | None = None,
        *,
        scope: str = "",
        timeout: float = 30,
        retry_seconds: float = 30,
        http: Http | None = None,
    ) -> None:
        """Make a client for one server and one scope.

        `url` and `api_key` default to TURNLANE_URL and TURNLANE_API_KEY, then to the running `up`'s.

        `timeout` bounds a request, not a turn. Temporary failures are retried for `retry_seconds`.
        `http` is an httpx2 client of your own, for a proxy or a private certificate authority.
        """
        super().__init__(Server.find(url, api_key, scope, timeout, retry_seconds), http or self._new_http())

    def __repr__(self) -> str:
        return f"{type(self).__name__}({without_password(self._server.url)!r}, scope={self._server.scope!r})"

    def scoped(self, scope: str) -> Self:
        """Return a client for another scope, which shares this one's connections."""
        other = copy.copy(self)
        other._server = replace(self._server, scope=scope)
        return other

    def _new_http(self) -> Http:
        raise NotImplementedError


def documented_as(source: Callable[..., object], method: Method) -> Method:
    """Give `method` the parameters and docstring of `source`, so that `help()` shows them."""
    own = [each for each in inspect.signature(source).parameters.values() if each.annotation is not Server]
    self = inspect.Parameter("self", inspect.Parameter.POSITIONAL_ONLY)
    vars(method)["__signature__"] = inspect.Signature([self, *own])
    method.__doc__ = source.__doc__
    return method

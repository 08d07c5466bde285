"""Turnlane's Celery app. It shares its process with the agents' own apps, and must leave them alone."""
# mypy: disable-error-code="attr-defined, no-untyped-call"

from typing import Any
from urllib.parse import quote

from celery import Celery
from celery.loaders.base import BaseLoader
from kombu import Connection
from redis import SSLConnection

from turnlane.bus.connection import parse

_TRANSPORT_OPTIONS = {
    # With ack emulation, a restart of Redis kills a busy worker. The sweep recovers lost wake-ups anyway.
    "ack_emulation": False,
    # Each priority step is one more list to poll for every shard.
    "priority_steps": [0],
    # Without timeouts a worker would wait for ever on a frozen Redis, or on a connection that has gone silent.
    "socket_timeout": 5,
    "socket_connect_timeout": 2,
    "socket_keepalive": True,
}


class _Connection(Connection):
    """Keeps the URL out of logs and of `celery inspect stats`. It can hold a password that kombu would not mask."""

    def info(self) -> dict[str, Any]:
        return {"transport": "redis"}

    def as_uri(self, *_: Any, **__: Any) -> str:
        return "redis://"


def _connection(redis_url: str) -> Connection:
    """Let redis-py read the URL. kombu misreads many, and by default verifies no certificate."""
    options = parse(redis_url)
    user, password = options.pop("username", ""), options.pop("password", "")
    address: dict[str, Any]
    if path := options.get("path"):
        address = {"hostname": f"redis+socket://{quote(user, '')}:{quote(password, '')}@{quote(path)}"}
    else:
        address = {"hostname": options.get("host"), "port": options.get("port")}
        address |= {"transport": "redis", "userid": user or None, "password": password or None}
    if options.get("connection_class") is SSLConnection:
        tls = {name: value for name, value in options.items() if name.startswith("ssl_")}
        address["ssl"] = {"ssl_cert_reqs": "required"} | tls
    return _Connection(**address, virtual_host=options["db"], transport_options=_TRANSPORT_OPTIONS | options)


class _Loader(BaseLoader):  # type: ignore[misc]
    def read_configuration(self) -> None:
        """CELERY_CONFIG_MODULE is meant for the agents' apps."""


class Broker(Celery):  # type: ignore[misc]
    """Celery prefers its environment variables to any setting, so these overrides use no settings."""

    backend_cls = "disabled"

    def __init__(self, redis_url: str) -> None:
        super().__init__("turnlane", loader=_Loader, set_as_current=False, fixups=[])
        self._redis_url = redis_url
        # Another app on the same Redis would otherwise list these workers, and send them its commands.
        self.conf.control_exchange = "turnlane"

    def connection_for_read(self, *_: Any, **__: Any) -> Connection:
        return _connection(self._redis_url)

    connection_for_write = connection_for_read

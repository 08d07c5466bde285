"""Connections that go only to permitted addresses, and end at their request's deadline."""

import socket
import ssl
import time
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from ipaddress import ip_address
from typing import Any, NamedTuple

import httpcore2

from turnlane.config.callback_addresses import CallbackAddresses

_WRITE_BYTES = 16 * 1024


class AddressRefused(Exception):
    pass


class LeaseLapsed(Exception):
    """Another worker may have sent this delivery and its successors, so it must not be sent now."""


class Limits(NamedTuple):
    deadline: float
    holds_lease: Callable[[], bool]


# Connections outlive requests, so they find the present one's limits here.
limits: ContextVar[Limits] = ContextVar("limits")


def _seconds_left() -> float:
    """The time until the request's deadline.

    A timeout for each read would never end an answer that comes byte by byte.
    """
    left = limits.get().deadline - time.monotonic()
    if left <= 0:
        raise httpcore2.TimeoutException
    return left


class GuardedNetwork(httpcore2.SyncBackend):
    def __init__(self, addresses: CallbackAddresses) -> None:
        self._addresses = addresses

    def connect_tcp(
        self,
        host: str,
        port: int,
        timeout: float | None = None,
        local_address: str | None = None,
        socket_options: Iterable[Any] | None = None,
    ) -> httpcore2.NetworkStream:
        # Connecting by name would look it up again, and the second answer could be a private address.
        found = [str(entry[4][0]) for entry in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)]
        permitted = [address for address in found if self._addresses.permits(host, ip_address(address))]
        if not permitted:
            raise AddressRefused
        *others, last = permitted
        for address in others:
            try:
                return _Stream(super().connect_tcp(address, port, _seconds_left() / 3))
            except (httpcore2.ConnectError, httpcore2.ConnectTimeout):
                continue
        return _Stream(super().connect_tcp(last, port, _seconds_left()))


class _Stream(httpcore2.NetworkStream):
    def __init__(self, stream: httpcore2.NetworkStream) -> None:
        self._stream = stream

    def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        return self._stream.read(max_bytes, _seconds_left())

    def write(self, buffer: bytes, timeout: float | None = None) -> None:
        for start in range(0, len(buffer), _WRITE_BYTES):
            if not limits.get().holds_lease():
                raise LeaseLapsed
            self._stream.write(buffer[start : start + _WRITE_BYTES], _seconds_left())

    def start_tls(
        self, ssl_context: ssl.SSLContext, server_hostname: str | None = None, timeout: float | None = None
    ) -> httpcore2.NetworkStream:
        return _Stream(self._stream.start_tls(ssl_context, server_hostname, _seconds_left()))

    def close(self) -> None:
        self._stream.close()

    def get_extra_info(self, info: str) -> Any:
        return self._stream.get_extra_info(info)

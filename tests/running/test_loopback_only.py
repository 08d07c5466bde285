"""What the tests' network guard decides. Nothing here opens a socket."""

import pytest

from tests.support.startup.sitecustomize import refused_host


def events_for(host):
    return [
        *((f"socket.{name}", (host, 443)) for name in ("getaddrinfo", "gethostbyname", "gethostbyaddr")),
        *((f"socket.{name}", (None, (host, 443))) for name in ("connect", "sendto", "sendmsg")),
        ("socket.getnameinfo", ((host, 443),)),
    ]


@pytest.mark.parametrize("host", ["model.example", "localhost.example", "192.0.2.1", "2001:db8::1"])
def test_another_host_is_refused(host):
    assert {refused_host(*event) for event in events_for(host) + events_for(host.encode())} == {host}


@pytest.mark.parametrize(
    "host", ["localhost", b"localhost", "127.0.0.2", "::1", "::ffff:127.0.0.1", "0.0.0.0", None, "198.18.7.2"]
)
def test_loopback_and_the_chaos_suites_namespace_are_allowed(host):
    assert {refused_host(*event) for event in events_for(host)} == {None}


def test_unix_sockets_and_other_events_are_allowed():
    assert refused_host("socket.connect", (None, "/tmp/redis.sock")) is None
    assert refused_host("socket.sendmsg", (None, None)) is None
    assert refused_host("open", ("model.example", "r", 0)) is None

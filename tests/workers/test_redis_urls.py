"""The broker reaches the Redis that redis-py reaches with the same URL, and trusts what it trusts."""

import subprocess

import pytest
import redis

from tests.support.api import FILES, Api, config, shown, unique
from tests.support.servers import RedisServer, free_port
from turnlane.bus.broker import Broker

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def places(tmp_path_factory):
    """One Redis with passwords, on a unix socket, a port and a TLS port. Its certificate names localhost."""
    folder = tmp_path_factory.mktemp("tls")
    key, cert = str(folder / "key.pem"), str(folder / "cert.pem")
    make = "req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -addext subjectAltName=DNS:localhost"
    subprocess.run(["openssl", *make.split(), "-keyout", key, "-out", cert], check=True, capture_output=True)
    with RedisServer(databases=4) as server, redis.Redis.from_url(server.server.url()) as client:
        client.config_set("bind", "127.0.0.1")
        client.config_set("port", port := free_port())
        client.config_set("tls-cert-file", cert, "tls-key-file", key, "tls-auth-clients", "no")
        client.config_set("tls-port", tls := free_port())
        client.execute_command("ACL", "SETUSER", "ann", "on", ">p@ss/+", "~*", "&*", "+@all")
        client.config_set("requirepass", "se;cret")
        yield {"socket": server.server.url(), "port": port, "tls": tls, "cert": cert}


@pytest.mark.parametrize(
    "url",
    [
        "redis://:se;cret@127.0.0.1:{port}",
        "redis://:se%3Bcret@127.0.0.1:{port}/1?db=2",
        "redis://127.0.0.1:{port}/2?password=se;cret",
        "redis://ann:p%40ss%2F%2B@127.0.0.1:{port}/3?socket_timeout=3&health_check_interval=9&client_name=x",
        "{socket}?password=se;cret",
        "{socket}?username=ann&password=p%40ss%2F%2B&db=2",
        "rediss://:se;cret@localhost:{tls}/1?ssl_ca_certs={cert}",
        "rediss://:se;cret@127.0.0.1:{tls}?ssl_ca_certs={cert}&ssl_check_hostname=false",
        "rediss://:se;cret@127.0.0.1:{tls}?ssl_cert_reqs=none",
    ],
)
def test_the_broker_reads_a_url_as_redis_py_does(places, url):
    url, queue = url.format(**places), unique()
    with Broker(url).connection_for_write() as connection, redis.Redis.from_url(url) as client:
        connection.Producer(connection.channel()).publish("hello", queue)
        assert client.llen(queue) == 1


@pytest.mark.parametrize(
    ("url", "reason"),
    [
        ("rediss://:se;cret@localhost:{tls}", "self.signed"),
        ("rediss://:se;cret@127.0.0.1:{tls}?ssl_ca_certs={cert}", "mismatch"),
    ],
)
def test_the_broker_refuses_a_certificate_that_redis_py_refuses(places, url, reason):
    url = url.format(**places)
    with pytest.raises(redis.ConnectionError, match=reason):
        redis.Redis.from_url(url, retry=None).ping()
    with pytest.raises(Exception, match=reason):
        Broker(url).connection_for_read().connect()


def test_turns_run_and_stream_over_tls_whatever_else_the_url_asks_for(make_stack, places):
    url = "rediss://localhost:{tls}?db=2&password=se;cret&ssl_ca_certs={cert}".format(**places)
    url += "&protocol=3&decode_responses=true&max_connections=1"
    api, gate = Api(make_stack(config(), FILES, env={"TURNLANE_REDIS_URL": url})), unique()
    with api.events(api.start(unique(), f"say live;gate {gate}")) as events:
        assert shown([next(event for event in events if event.kind == "delta")]) == "live"
        api.open_gate(gate)
        assert list(events)[-1].data["status"] == "completed"
    assert "se;cret" not in api.stack.logs()

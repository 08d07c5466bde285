"""One request at a time, to receivers on loopback."""

import ssl
import subprocess

import pytest

from tests.support.receiver import Receiver, drip, hang
from turnlane.config.callback_addresses import CallbackAddresses
from turnlane.features.callbacks.network import LeaseLapsed
from turnlane.features.callbacks.request import Answer, Poster
from turnlane.features.callbacks.retries import next_attempt_in
from turnlane.features.callbacks.types import DeliveryClaim

FAILURE = Answer(500, {"code": "http_error"})


def post(url, allowed=("127.0.0.1",), timeout=60, holds_lease=lambda: True):
    """The code of the error, or None."""
    claim = DeliveryClaim("dlv_1", url, '{"data": {}}', 0, 0)
    answer = Poster(CallbackAddresses(allowed), timeout).post(claim, ["whsec_AAAA"], holds_lease)
    return answer.error and answer.error["code"]


def test_a_name_is_judged_by_the_address_that_it_resolves_to(receiver):
    url = receiver.url.replace("127.0.0.1", "localhost")
    assert post(url, allowed=["127.0.0.2"]) == "address_refused"
    assert not receiver.requests
    assert post(url) is None
    assert receiver.requests[0].headers["host"] == f"localhost:{receiver.server_port}"


@pytest.mark.parametrize("step", [hang(), drip()], ids=["silent", "dripping"])
def test_the_deadline_covers_the_whole_request(receiver, step):
    receiver.script(step)
    assert post(receiver.url, timeout=0.5) == "timeout"


def test_an_endless_body_after_a_200_is_a_success(receiver):
    def endless(callback):
        callback.write(b"HTTP/1.1 200 OK\r\n\r\n")
        while True:
            callback.write(b"." * 4096)

    receiver.script(endless)
    assert post(receiver.url, timeout=1000) is None


def test_a_sender_whose_lease_has_lapsed_sends_nothing(receiver):
    with pytest.raises(LeaseLapsed):
        post(receiver.url, holds_lease=lambda: False)
    assert not receiver.requests


def test_a_certificate_must_be_trusted_and_name_the_host(tmp_path, monkeypatch):
    make = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert -subj /CN=localhost"
    command = ["openssl", *make.split(), "-addext", "subjectAltName=DNS:localhost"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "cert", tmp_path / "key")
    with Receiver(tls=tls) as receiver:
        by_name = receiver.url.replace("127.0.0.1", "localhost")
        assert post(by_name) == "tls_error"
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert"))
        assert post(receiver.url) == "tls_error"
        assert post(by_name) is None


def test_retries_start_within_seconds_and_go_on_for_a_day():
    waits = []
    while (wait := next_attempt_in(FAILURE, len(waits) + 1, sum(waits))) is not None:
        waits.append(wait)
    assert waits[0] <= 1
    assert 24 * 3600 <= sum(waits) <= 25 * 3600
    assert len(waits) < 50


def test_a_delivery_that_waited_a_day_for_its_first_attempt_is_still_retried():
    assert next_attempt_in(FAILURE, 1, age=200_000) is not None

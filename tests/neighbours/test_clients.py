"""Clients that outlive their access, hang up, stall or take too much."""

import json
import re
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import psycopg
import pytest

from tests.support.api import FILES, Api, config, error_of, ok, path, unique
from tests.support.waiting import wait_until
from turnlane.features.access.keys import hash_key
from turnlane.features.streams.watching import MAX_WAITING_FOR_A_BROWSER
from turnlane.web.auth import is_open

pytestmark = pytest.mark.slow
PLACES = 60


@pytest.fixture(scope="module")
def api(make_module_stack):
    env = {"TURNLANE_MAX_WAITING_CLIENTS": PLACES, "TURNLANE_STALLED_CLIENT_SECONDS": 3}
    return Api(make_module_stack(config(), FILES, env=env))


@pytest.fixture
def tenant(api):
    with api.stack.client(key := api.stack.new_key(unique("tenant"))) as http:
        made = Api(api.stack, http)
        made.key = key
        yield made


@pytest.fixture
def send(api):
    """Sends a request's head on a socket of its own."""
    with ExitStack() as sockets:

        def send_head(method, target, credential, length=0):
            sock = sockets.enter_context(socket.socket())
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            sock.settimeout(60)
            sock.connect(("127.0.0.1", api.stack.port))
            head = f"{method} {target} HTTP/1.1\r\nHost: t\r\nAuthorization: Bearer {credential}\r\n"
            sock.sendall(f"{head}Content-Length: {length}\r\n\r\n".encode())
            return sock

        yield send_head


def status_of(sock):
    return int(sock.recv(12)[9:])


def revoke(api, key):
    api.stack.sql("UPDATE api_keys SET revoked_at = now() WHERE hash = %s", [hash_key(key)])
    with api.stack.client(key) as http:
        wait_until(lambda: http.get("/v1/agents").status_code == 401)


def mint(tenant, session, **fields):
    return ok(tenant.http.post(path(session, "/tokens"), json=fields))["token"]


def can_wait(api):
    return api.post(unique(), "hi", wait=60).status_code == 200


@pytest.mark.parametrize("target", ["//v1/sessions", "///v1/agents", "//metrics"])
def test_no_spelling_of_a_path_skips_the_key(api, send, target):
    assert (status_of(send("GET", target, "wrong")), status_of(send("GET", target, api.stack.key))) == (
        401,
        200,
    )


def test_a_route_is_closed_unless_it_is_listed():
    assert (is_open("health.health"), is_open("added_later.view")) == (True, False)


def test_a_revoked_key_is_sent_nothing_more(api, tenant):
    turn = tenant.start("s", f"gate {(gate := unique())};say secret")
    with ThreadPoolExecutor() as pool, tenant.http.stream("GET", path("s", "/events")) as stream:
        poll = pool.submit(tenant.http.get, f"/v1/turns/{turn['id']}?wait=60")
        revoke(api, tenant.key)
        api.open_gate(gate)
        assert '"text":"secret"' not in stream.read().decode()
        assert poll.result().json().get("output") is None


@pytest.mark.parametrize("ending", ["revoked", "expired", "erased"])
def test_a_late_body_does_not_outlive_its_access(api, tenant, send, ending):
    tenant.chat("s", "hi")
    token = mint(tenant, "s", expires_in=2 if ending == "expired" else 900)
    body = json.dumps({"input": ending}).encode()
    sock = send("POST", path("s", "/turns"), tenant.key if ending == "revoked" else token, len(body))
    tenant.chat("other", "The head has been read by now.")
    if ending == "revoked":
        revoke(api, tenant.key)
    elif ending == "erased":
        ok(tenant.http.delete(path("s")))
    wait_until(lambda: status_of(send("GET", path("s", "/messages"), token)) == 401, interval=0.2)
    sock.sendall(body)
    assert status_of(sock) == 401
    assert not api.stack.sql("SELECT 1 FROM turns WHERE input::text ~ %s", [ending])


def test_a_body_that_never_comes_is_given_up(tenant, send):
    assert status_of(send("POST", path("s", "/turns"), tenant.key, 10)) == 400


def fill(send, target, credential):
    """Opens streams until one is refused."""
    held = []
    while status_of(sock := send("GET", target, credential)) == 200:
        held.append(sock)
    return held


def test_neither_a_token_nor_a_tenant_can_take_every_place(api, tenant, send):
    held = fill(send, path("a", "/events"), mint(tenant, "a"))
    assert len(held) == MAX_WAITING_FOR_A_BROWSER
    held += fill(send, path("b", "/events"), mint(tenant, "b"))
    assert can_wait(tenant)
    held += fill(send, path("c", "/events"), tenant.key)
    assert len(held) <= PLACES * 0.9
    assert (can_wait(tenant), can_wait(api)) == (False, True)


def test_long_polls_that_hung_up_give_their_places_back(tenant, send):
    turn = tenant.start("s", "gate never")
    polls = []
    while can_wait(tenant):
        polls += [send("GET", f"/v1/turns/{turn['id']}?wait=300", tenant.key) for _ in range(20)]
    for sock in polls:
        sock.close()
    wait_until(lambda: can_wait(tenant), timeout=20)
    tenant.cancel(turn)


def test_large_messages_come_in_short_pages_and_a_stalled_reader_is_cut_off(api, tenant, send):
    for letter in "abc":
        tenant.append("s", letter * 5_000_000, wait=60)
    for listed in ("/messages", "/turns"):
        page = ok(tenant.http.get(path("s", listed)))
        assert (len(page["data"]), page["has_more"]) == (1, True)
    with tenant.http.stream("GET", path("s", "/events")) as stream:
        kinds = (kind for chunk in stream.iter_text() for kind in re.findall(r"event: (\w+)", chunk))
        assert [next(kinds) for _ in range(6)] == ["message", "done"] * 3

    token = mint(tenant, "s")
    assert status_of(send("GET", path("s", "/events"), token)) == 200
    # Only a place that is given back lets as many in as before.
    wait_until(lambda: all_places_open(send, tenant), interval=1)
    assert "Traceback" not in api.stack.webs[0].log()


def pages(tenant, target, **params):
    found = [ok(tenant.http.get(target, params=params))]
    while found[-1]["has_more"]:
        found.append(ok(tenant.http.get(target, params=params | {"after": found[-1]["last_id"]})))
    return [page["data"] for page in found]


def test_items_sessions_and_exports_come_in_short_pages_too(tenant):
    for text in ("a" * 9_000_000, "b", "c"):
        tenant.append("a", text, wait=60)
    for order, expected in (("asc", ["a", "b", "c"]), ("desc", ["cb", "a"])):
        found = pages(tenant, "/v1/conversations/a/items", order=order)
        assert ["".join(item["content"][0]["text"][0] for item in page) for page in found] == expected

    tenant.patch("b", state={})
    for session in "cd":
        tenant.patch(session, state={"notes": "x" * 5_000_000})
    for target, params, expected in (
        ("/v1/sessions", {"order": "asc"}, ["abc", "d"]),
        ("/v1/export", {}, ["a", "bc", "d"]),
    ):
        assert ["".join(each["id"] for each in page) for page in pages(tenant, target, **params)] == expected


def all_places_open(send, tenant):
    held = fill(send, path("other", "/events"), tenant.key)
    for sock in held:
        sock.close()
    return len(held) == PLACES * 0.9


def test_a_browser_that_sends_too_fast_is_told_when_to_return(api, tenant):
    token = mint(tenant, "s")
    for _ in range(60):
        tenant.append("s", "note")
    wait_until(lambda: not tenant.status()["backlog"]["queued"])
    with api.stack.client(token) as browser:
        refused = browser.post(path("s", "/turns"), json={"input": "hi"})
    assert (error_of(refused, 429)["code"], int(refused.headers["Retry-After"]) <= 60) == (
        "too_many_messages",
        True,
    )


def test_one_locked_row_leaves_connections_for_other_tenants(api, tenant):
    tenant.chat(session := unique(), "hi")
    blocked = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"
    with ThreadPoolExecutor(12) as pool, psycopg.connect(api.stack.database_url) as db:
        db.execute("SELECT FROM turnlane.sessions WHERE id = %s FOR UPDATE", [session])
        waiting = [pool.submit(tenant.post, session, "hi") for _ in range(12)]
        wait_until(lambda: api.stack.sql(blocked)[0][0] >= 6)
        assert can_wait(api)
        assert not any(each.done() for each in waiting)
    assert {each.result().status_code for each in waiting} == {202}


def test_forks_need_no_lock_and_equal_ones_make_one_copy(api, tenant):
    tenant.chat(session := unique(), "hi")

    def fork(_):
        return ok(tenant.http.post(path(session, "/fork"), headers={"Idempotency-Key": "once"}))["id"]

    with ThreadPoolExecutor(4) as pool, psycopg.connect(api.stack.database_url) as db:
        db.execute("UPDATE turnlane.sessions SET fence = fence WHERE id = %s", [session])
        [copy] = set(pool.map(fork, range(4)))
    assert tenant.chat(copy, "and?") == "2: and?"

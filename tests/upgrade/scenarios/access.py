"""Keys, tenants, scopes and browser tokens."""

import re

from tests.support.api import error_of, ok, path
from tests.support.session_stream import open_stream
from tests.upgrade.rollout import Stage


def _create_key(site, tenant):
    return site.stack.cli("keys", "create", "--tenant", tenant, check=True).stdout.strip()


def keys_keep_tenants_and_scopes_apart(site):
    key, revoked = _create_key(site, "acme"), _create_key(site, "acme")
    site.stack.cli("keys", "revoke", revoked, check=True)
    site.stack.cli("tenants", "set", "acme", "--max-running", 7, check=True)
    owners = {"default": (None, None), "acme": (key, None), "acme-shop": (key, "shop")}
    for name, (owners_key, scope) in owners.items():
        site.connect(owners_key, scope).chat("same-id", name)
        site.remember("/v1/sessions", path("same-id", "/messages"), key=owners_key, scope=scope)

    yield Stage.NEW
    for name, owner in owners.items():
        assert site.connect(*owner).chat("same-id", "more") == "2: more"
        assert site.connect(*owner).texts("same-id")[0] == name
    assert error_of(site.connect(revoked).http.get("/v1/sessions"), 401)["code"] == "invalid_api_key"
    error_of(site.connect(key).http.get("/metrics"), 403)
    assert re.search(r"acme\W+7\b", site.stack.cli("tenants", "list", check=True).stdout)


def an_old_web_process_does_not_take_a_limited_key_for_a_full_one(site):
    site.api.chat("s", "one")
    full = _create_key(site, "default")

    yield Stage.MIXED
    old, new = site.rollout.old_web.url, site.rollout.new_web.url
    for role in ("read", "support"):
        key = site.stack.cli("keys", "create", "--role", role, check=True).stdout.strip()
        error_of(site.connect(key, url=old).http.delete(path("s")), 401)
        error_of(site.connect(key, url=new).http.delete(path("s")), 403)
        assert site.connect(key, url=new).texts("s") == ["one", "0: one"]
    status = site.connect(url=new).status()
    assert len({worker["number"] for worker in status["workers"]}) == 2
    assert site.connect(full, url=new).status()["role"] == "full"


def a_browser_keeps_its_token_and_its_place_in_the_stream(site):
    def browser(url):
        return site.cleanup.enter_context(site.stack.client(token, url))

    token = ok(site.api.http.post(path("s", "/tokens"), json={"expires_in": 3600}))["token"]
    http = browser(site.rollout.old_web.url)
    ok(http.post(path("s", "/turns?wait=60"), json={"input": "one"}), 200)
    with open_stream(http, path("s", "/events")) as stream:
        place = stream.until("done").id

    yield Stage.NEW
    http = browser(site.rollout.new_web.url)
    assert ok(http.post(path("s", "/turns?wait=60"), json={"input": "two"}))["output_text"] == "2: two"
    with open_stream(http, path("s", "/events"), place) as stream:
        assert stream.until("message").data["message"]["content"] == "two"
    error_of(http.get(path("another", "/messages")), 404)
    error_of(http.get("/v1/sessions"), 403)

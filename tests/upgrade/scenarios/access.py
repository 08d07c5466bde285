"""Keys, tenants, scopes and browser tokens."""

import re

from tests.support.api import error_of, ok, path
from tests.support.session_stream import open_stream
from tests.upgrade.site import Stage, not_in


def keys_keep_tenants_and_scopes_apart(site):
    key, revoked = (site.cli("keys", "create", "--tenant", "acme") for _ in range(2))
    site.cli("keys", "revoke", revoked)
    site.cli("tenants", "set", "acme", "--max-running", 7)
    owners = {"default": (None, None), "acme": (key, None), "acme-shop": (key, "shop")}
    for name, owner in owners.items():
        site.connect(*owner).chat("same-id", name)

    yield Stage.NEW
    for name, owner in owners.items():
        assert site.connect(*owner).chat("same-id", "more") == "2: more"
        assert site.connect(*owner).texts("same-id")[0] == name
    assert error_of(site.connect(revoked).http.get("/v1/sessions"), 401)["code"] == "invalid_api_key"
    error_of(site.connect(key).http.get("/metrics"), 403)
    assert site.connect(key).status()["role"] == "full"
    assert re.search(r"acme\W+7\b", site.cli("tenants", "list"))


@not_in("0.1.0")
def a_limited_key_keeps_its_role(site):
    site.api.chat("s", "one")
    keys = {role: site.cli("keys", "create", "--role", role) for role in ("read", "support")}

    yield Stage.NEW
    for role, key in keys.items():
        api = site.connect(key)
        error_of(api.http.delete(path("s")), 403)
        assert (api.status()["role"], api.texts("s")) == (role, ["one", "0: one"])


def a_browser_keeps_its_token_and_its_place_in_the_stream(site):
    token = ok(site.api.http.post(path("s", "/tokens"), json={"expires_in": 3600}))["token"]
    http = site.cleanup.enter_context(site.stack.client(token))
    ok(http.post(path("s", "/turns?wait=60"), json={"input": "one"}), 200)
    with open_stream(http, path("s", "/events")) as stream:
        place = stream.until("done").id

    yield Stage.NEW
    assert ok(http.post(path("s", "/turns?wait=60"), json={"input": "two"}))["output_text"] == "2: two"
    with open_stream(http, path("s", "/events"), place) as stream:
        assert stream.until("message").data["message"]["content"] == "two"
    error_of(http.get(path("another", "/messages")), 404)
    error_of(http.get("/v1/sessions"), 403)

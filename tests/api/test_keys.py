import json

import pytest

from tests.support.api import Api, error_of, ok


@pytest.mark.slow
def test_a_key_works_until_it_is_revoked_and_is_stored_only_as_a_hash(api, session):
    stack = api.stack
    key = stack.cli("keys", "create", "--tenant", "acme", "--name", "[bot]", check=True).stdout.strip()
    with stack.client(key) as http:
        assert Api(stack, http).run(session, "hi", agent="private")["tenant"] == "acme"
        assert key not in str(stack.sql("SELECT * FROM turnlane.api_keys"))
        assert "[bot]" in stack.cli("keys", "list", check=True).stdout
        [listed] = [k for k in json.loads(stack.cli("keys", "list", "--json").stdout) if k["name"] == "[bot]"]
        stack.cli("keys", "revoke", listed["id"], check=True)
        assert error_of(http.get("/v1/sessions"), 401)["code"] == "invalid_api_key"


def test_only_an_operator_sees_the_installation(api):
    with api.stack.client(api.stack.new_key("acme")) as http:
        assert ok(http.get("/v1/status")).keys() == {"tenant", "operator", "role", "backlog"}
        assert http.get("/metrics").status_code == http.get("/v1/status/samples").status_code == 403
        assert "private" in [agent["id"] for agent in ok(http.get("/v1/agents"))["data"]]
    assert len(api.status()["workers"]) == 2
    assert "private" not in [agent["id"] for agent in ok(api.http.get("/v1/agents"))["data"]]

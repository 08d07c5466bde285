"""The search index, which the old release does not have."""

from tests.support.api import ok, path
from tests.support.waiting import wait_until
from tests.upgrade.rollout import Stage


def what_the_old_release_stores_is_found(site):
    def found(q):
        return sorted(each["id"] for each in ok(site.api.http.get("/v1/sessions", params={"q": q}))["data"])

    site.api.append("s", "before", wait=60)
    site.api.append("erased", "before", wait=60)

    yield Stage.MIXED
    wait_until(lambda: found("before") == ["erased", "s"])
    old = site.apis[0]
    ok(old.http.delete(path("erased")))
    assert found("before") == ["s"]
    old.chat("s", "during", agent="on_old")
    ok(old.http.post(path("s", "/fork"), json={"id": "fork"}))
    wait_until(lambda: found("during") == ["fork", "s"])

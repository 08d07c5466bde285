"""The search index, which the old release had not brought up to date, or does not have."""

from tests.support.api import ok, path
from tests.support.waiting import wait_until
from tests.upgrade.site import Stage


def what_the_old_release_had_not_indexed_is_found(site):
    def found(q):
        return sorted(each["id"] for each in ok(api.http.get("/v1/sessions", params={"q": q}))["data"])

    api = site.api
    for session in ("s", "erased"):
        api.append(session, "early", wait=60)

    yield Stage.LAST_MOMENT
    api.chat("s", "late")

    yield Stage.NO_WORKER
    ok(api.http.delete(path("erased")))
    ok(api.http.post(path("s", "/fork"), json={"id": "fork"}))

    yield Stage.NEW
    wait_until(lambda: found("early") == found("late") == ["fork", "s"])

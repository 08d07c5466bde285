"""Getting an answer out of an installation that is being broken."""

import httpx2

from tests.support.api import ok
from tests.support.waiting import wait_until

_BUSY = (
    "SELECT 1 FROM sessions WHERE ready_at IS NOT NULL UNION ALL SELECT 1 FROM jobs WHERE kind <> 'typing'"
)


def send(http, method, path, key=None, **options):
    """As the docs tell a client to: the same request, until it has an answer."""

    def answered():
        try:
            response = http.request(method, path, headers={"Idempotency-Key": key} if key else {}, **options)
        except httpx2.TransportError:
            return None
        return [response] if response.status_code < 500 else None

    return wait_until(answered, 120, 0.1)[0]


def ended(http, turn):
    while not turn["finished_at"]:
        turn = ok(send(http, "GET", f"/v1/turns/{turn['id']}", params={"wait": 5}))
    return turn


def listed(http, path, **params):
    """Every item of a list, in all scopes."""
    after = {}
    while True:
        page = ok(send(http, "GET", path, params={"all_scopes": True, **params, **after}))
        yield from page["data"]
        if not page["next_cursor"]:
            return
        after = {"after": page["next_cursor"]}


def wait_until_idle(stack):
    """Until every turn has ended, and no callback, reply, schedule or task is waiting."""
    wait_until(lambda: not stack.sql(_BUSY), 600, 0.5)

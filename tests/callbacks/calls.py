"""The requests that the callback tests make."""

from tests.support.waiting import wait_until


def submit(http, session_id, url, text="hello", wait=0, **fields):
    body = {"input": text, "agent": "gated", "callback_url": url, **fields}
    return http.post(f"/v1/sessions/{session_id}/turns?wait={wait}", json=body).raise_for_status().json()


def listed(http, **query):
    return http.get("/v1/deliveries", params=query).raise_for_status().json()["data"]


def delivery_of(http, turn, status=None, attempts=1):
    """Waits until the turn's delivery has this status, and at least so many attempts."""

    def reached():
        found = listed(http, turn_id=turn["id"])
        return (
            found
            and status in (None, found[0]["status"])
            and len(found[0]["attempts"]) >= attempts
            and found[0]
        )

    return wait_until(reached)


def seqs(callbacks):
    return [callback.turn["seq"] for callback in callbacks]

import base64
import json
from datetime import UTC, datetime, timedelta

import pytest
from standardwebhooks import Webhook

from turnlane.sdk import ConfigError, InvalidCallback, verify_callback

SECRET, OTHER = ("whsec_" + base64.b64encode(letter * 32).decode() for letter in (b"a", b"b"))
TURN = {"id": "turn_1", "tenant": "t", "session_id": "李明", "seq": 1, "status": "completed"}
TURN |= {"scope": "", "input": [], "metadata": {}}
NOW = "2026-01-01T00:00:00Z"
BODY = json.dumps(
    {"type": "turn.completed", "timestamp": NOW, "data": TURN | {"created_at": NOW}}, ensure_ascii=False
)


def signed(*secrets, age=0, body=BODY):
    time = datetime.now(UTC) - timedelta(seconds=age)
    return {
        "Webhook-Id": "msg_1",
        "Webhook-Timestamp": str(int(time.timestamp())),
        "Webhook-Signature": " ".join(Webhook(secret).sign("msg_1", time, body) for secret in secrets),
    }


def test_what_the_reference_library_signs_is_accepted_even_during_a_rotation():
    callback = verify_callback(BODY.encode(), signed(OTHER, SECRET), SECRET)
    assert (callback.id, callback.type, callback.turn.session_id) == ("msg_1", "turn.completed", "李明")
    assert verify_callback(BODY, signed(SECRET), [OTHER, SECRET + "\n"]) == callback


@pytest.mark.parametrize(
    ("body", "secret", "age", "changed", "cause"),
    [
        (BODY + " ", SECRET, 0, {}, "does not match"),
        (BODY, OTHER, 0, {}, "does not match"),
        (BODY, SECRET, 0, {"Webhook-Id": "msg_2"}, "does not match"),
        (BODY, SECRET, 0, {"Webhook-Signature": "v1,é"}, "does not match"),
        (BODY, SECRET, 0, {"Webhook-Signature": ""}, "missing"),
        (BODY, SECRET, 900, {}, "too far"),
        (BODY, SECRET, -900, {}, "too far"),
    ],
)
def test_a_changed_foreign_or_stale_callback_is_refused(body, secret, age, changed, cause):
    with pytest.raises(InvalidCallback, match=cause) as refused:
        verify_callback(body, signed(secret, age=age) | changed, SECRET)
    # After a 400, Turnlane would give the delivery up in three attempts.
    assert refused.value.status == 401


@pytest.mark.parametrize("secret", ["", "whsec_", "not base64!"])
def test_an_empty_or_malformed_secret_verifies_nothing(secret):
    with pytest.raises(ConfigError, match="whsec_"):
        verify_callback(BODY, signed(SECRET), secret)


def test_a_replays_callback_is_accepted():
    body = '{"type":"replay.completed","timestamp":"2030-01-02T03:04:05Z","data":{"id":"replay_1"}}'
    callback = verify_callback(body, signed(SECRET, body=body), SECRET)
    assert (callback.type, callback.data, callback.turn) == ("replay.completed", {"id": "replay_1"}, None)

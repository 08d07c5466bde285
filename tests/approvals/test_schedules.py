"""Events and schedules, through the routes."""

import json
from datetime import UTC, datetime

import pytest

from tests.support.api import error_of, ok, path
from tests.support.receiver import Receiver
from tests.support.waiting import wait_until
from turnlane.features.schedules.types import MAX_SCHEDULES, next_time
from turnlane.sdk import NotFound

HOUR = 3600


def make_due(desk, ago="0 seconds"):
    its_own = "session_pk = (SELECT pk FROM sessions WHERE id = %(id)s)"
    desk.stack.sql(
        f"WITH moved AS (UPDATE schedules SET at = now() - %(ago)s::interval WHERE {its_own} RETURNING *)"
        " UPDATE jobs SET due_at = moved.at FROM moved"
        " WHERE (jobs.session_pk, kind, jobs.key) = (moved.session_pk, 'schedule', moved.key)",
        {"ago": ago, "id": desk.id},
    )
    due = f"SELECT 1 FROM jobs WHERE {its_own} AND kind = 'schedule' AND (leased OR due_at <= now())"
    wait_until(lambda: not desk.stack.sql(due, {"id": desk.id}))


def fired(desk):
    return [desk.wait(turn)["output_text"] for turn in desk.turns() if turn["trigger"] == "schedule"]


def test_the_agent_answers_an_event_or_stays_silent_and_a_browser_never_sees_it(desk):
    told, silent = (desk.client.wait(desk.client.send_event(desk.id, text)) for text in ("secret", "hush"))
    assert (told.trigger, told.output_text) == ("event", "event: secret")
    assert (silent.status, silent.output, silent.output_text) == ("completed", [], None)
    with desk.browser() as page:
        assert (
            "hush" not in page.get(path(desk.id, "/messages")).text + page.get(f"/v1/turns/{silent.id}").text
        )
        assert page.post(path(desk.id, "/turns"), json={"event": "paid"}).status_code == 403


@pytest.mark.parametrize(
    "body", [{"input": "hi"}, {"on_busy": "merge"}, {"on_busy": "interrupt"}, {"event": ""}]
)
def test_an_event_is_not_a_message(desk, body):
    assert desk.http.post(path(desk.id, "/turns"), json={"event": "paid"} | body).status_code == 400


def test_a_schedule_fires_once_to_its_callback(desk):
    with Receiver() as receiver:
        options = {
            "in_seconds": 0.1,
            "callback_url": receiver.url,
            "metadata": {"a": 1},
            "idempotency_key": "k",
        }
        made = desk.client.schedules.create(desk.id, "ping", **options)
        (callback,) = wait_until(receiver.accepted)
        assert desk.client.schedules.create(desk.id, "ping", **options) == made
    assert (callback.turn["output_text"], callback.turn["metadata"]) == ("schedule: ping", {"a": 1})
    assert datetime.fromisoformat(callback.turn["created_at"]) >= made.at
    assert (desk.schedules(), len(desk.turns())) == ([], 1)


def test_a_key_replaces_and_removes(desk):
    for event, key in (("old", "a/b"), ("new", "a/b"), ("gone", "c")):
        ok(desk.schedule(event, at="2999-01-01T09:00:00+01:00", key=key), 201)
    desk.client.schedules.delete(desk.id, "c")
    with pytest.raises(NotFound):
        desk.client.schedules.delete(desk.id, "c")
    (left,) = desk.client.schedules.list(desk.id)
    assert (left.key, left.at) == ("a/b", datetime(2999, 1, 1, 8, tzinfo=UTC))
    make_due(desk)
    assert fired(desk) == ["schedule: new"]


def test_only_the_users_own_message_ends_a_reminder(desk):
    desk.chat(desk.id, "before")
    ok(desk.schedule(in_seconds=HOUR, unless_user_writes=True))
    desk.append(desk.id, "from staff")
    desk.client.send_event(desk.id, "shipped")
    assert len(desk.schedules()) == 1
    ok(desk.schedule("regardless", in_seconds=HOUR))
    desk.submit(desk.id, "I am back")
    assert [each["event"] for each in desk.schedules()] == ["regardless"]
    make_due(desk)
    assert fired(desk) == ["schedule: regardless"]


def test_a_message_sent_while_the_scheduling_turn_runs_ends_its_reminder(desk):
    _, go_on = desk.begin(["schedule", {"event": "ping", "in_seconds": 0, "unless_user_writes": True}], ...)
    back = desk.submit(desk.id, "I am back")
    go_on()
    desk.wait(back)
    make_due(desk)
    assert fired(desk) == []


def test_a_reminder_that_is_still_queued_gives_way_to_the_users_return(desk):
    _, go_on = desk.begin(...)
    ok(desk.schedule(in_seconds=HOUR, unless_user_writes=True))
    make_due(desk)
    back = desk.submit(desk.id, "I am back")
    go_on()
    desk.wait(back)
    assert (fired(desk), desk.turns()[1]["skipped"]) == ([None], "user_wrote")


def test_after_downtime_a_cron_fires_once_and_goes_on(desk):
    first = ok(desk.schedule(cron="0 9 1 1 *", timezone="Asia/Tokyo"))
    assert first["at"].endswith("-01-01T00:00:00.000000Z")
    make_due(desk, ago="5 years")
    assert (fired(desk), desk.schedules()) == (["schedule: ping"], [first])


def test_a_daily_time_comes_once_on_each_day_that_the_clocks_change():
    for start in (datetime(2027, 3, 12, 12, tzinfo=UTC), datetime(2027, 11, 5, 12, tzinfo=UTC)):
        for cron in ("30 1 * * *", "30 2 * * *"):
            time, days = start, []
            for _ in range(4):
                days.append((time := next_time(cron, "America/New_York", time)).day)
            assert days == list(range(start.day + 1, start.day + 5))


def test_a_schedule_that_cannot_be_queued_is_kept(desk):
    ok(desk.schedule(in_seconds=HOUR, agent="toolless"))
    desk.stack.sql("UPDATE sessions SET agent = 'removed' WHERE id = %s", [desk.id])
    make_due(desk)
    assert (len(desk.schedules()), desk.turns()) == (1, [])
    desk.chat(desk.id, "hi", agent="desk", handoff=True)
    make_due(desk)
    assert fired(desk) == ["schedule: ping"]


def test_schedules_commit_with_the_turn_or_with_their_step(desk):
    later = {"event": "later", "in_seconds": HOUR, "key": "later"}
    failed = desk.do(["schedule", later], ["call", "note", {"key": "n"}], ["retry"], ["fail"])
    assert (failed["status"], failed["attempts"]) == ("failed", 2)
    assert ([each["event"] for each in desk.schedules()], desk.memory()) == (["about n"], {"n": 1})

    desk.client.memory.put("n", 7)
    desk.client.wait(desk.client.turns.retry(failed["id"])).reply()
    assert ([each["event"] for each in desk.schedules()], desk.memory()) == (["later", "about n"], {"n": 7})
    desk.do(["unschedule", "later"], ["unschedule", "unknown"])
    assert len(desk.schedules()) == 1


def test_an_agent_follows_up_once_for_each_silence(desk):
    for count in (1, 2):
        desk.chat(desk.id, "hi", agent="nagging")
        wait_until(lambda count=count: fired(desk) == ["schedule: silence"] * count)
        assert desk.schedules() == []


def test_a_session_has_a_limited_number(desk):
    desk.do(*(["schedule", {"event": "e", "in_seconds": HOUR, "key": str(n)}] for n in range(MAX_SCHEDULES)))
    assert error_of(desk.schedule(in_seconds=HOUR), 409)["code"] == "too_many_schedules"
    ok(desk.schedule(in_seconds=HOUR, key="7"))
    turn = desk.run(desk.id, json.dumps([["schedule", {"event": "e", "in_seconds": 1}]]))
    assert f"{MAX_SCHEDULES} schedules" in turn["error"]["message"]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({}, "exactly one"),
        ({"in_seconds": 1, "cron": "* * * * *"}, "exactly one"),
        ({"in_seconds": -1}, "in_seconds"),
        ({"at": "2030-01-01T09:00:00"}, "at "),
        ({"cron": "* * * * * *"}, "five fields"),
        ({"cron": "0 0 31 2 *"}, "some day"),
        ({"cron": "0 9 * * *", "timezone": "../Mars"}, "time zone"),
        ({"in_seconds": 1, "timezone": "UTC"}, "only with cron"),
        ({"in_seconds": 1, "key": ".."}, "key"),
        ({"in_seconds": 1, "agent": "nobody"}, "no agent"),
    ],
)
def test_a_bad_schedule_is_refused_with_its_cause(desk, body, cause):
    assert cause in error_of(desk.schedule(**body), 400)["message"]
    assert desk.http.get(path(desk.id)).status_code == 404

"""`keep_messages_days` erases the old part of a session, with every copy, and the session goes on."""

import pytest

from tests.support.api import ok, path, unique
from tests.support.waiting import wait_until

_OWN = "session_pk IN (SELECT pk FROM sessions WHERE scope = %s)"


def age(ana, but=""):
    """All that the scope has so far becomes two days old."""
    ana.stack.sql(
        f"WITH m AS (UPDATE messages SET created_at = created_at - interval '2 days' WHERE {_OWN})"
        f" UPDATE turns SET finished_at = finished_at - interval '2 days' WHERE {_OWN} AND id <> %s",
        [ana.scope, ana.scope, but],
    )


@pytest.mark.slow
def test_old_text_goes_with_every_copy_and_the_rest_stays(ana, receiver):
    ana.use_everything(word := unique("word"), receiver.url, agent="forgetful")
    ok(ana.http.post(path("s", "/fork"), json={"id": "fork"}))
    ana.run("other", "kept", agent="trusted")
    count = ana.session("s")["state"]["turns"]
    age(ana)
    new = ana.run("s", "new")
    wait_until(lambda: len(ana.texts("s")) == 2 and not ana.texts("fork"))
    # What the agent has chosen to keep is not a message.
    assert ana.tables_with(word) == {"memory", "schedules"}
    assert ana.stack.sql("SELECT id FROM files WHERE scope = %s", [ana.scope]) == []
    assert (ana.texts("other")[0], len(ana.listed("sessions/s/turns"))) == ("kept", 2)

    assert ana.chat("s", "edited", replaces=new["id"]) == "0 before edited"
    assert ana.session("s")["state"]["turns"] == count + 1


@pytest.mark.slow
def test_a_session_that_loses_every_message_keeps_its_address_and_its_stream(ana, receiver):
    ana.run("s", "hello", agent="forgetful", callback_url=receiver.url)
    [approval] = ana.run("waiting", "refund large", agent="forgetful")["approvals"]
    wait_until(lambda: not ana.listed("deliveries", status="pending"))
    age(ana)
    wait_until(lambda: not ana.texts("s"))
    assert (ana.texts("waiting")[0], ana.listed("approvals")[0]["id"]) == ("refund large", approval["id"])
    turn = ana.run("s", None, event="ping")
    assert [each["url"] for each in ana.listed("deliveries", turn_id=turn["id"])] == [receiver.url]
    with ana.http.stream("GET", path("s", "/events")) as stream:
        assert any("0 before ping" in line for line in stream.iter_lines())
    assert ok(ana.http.get(path("s", "/diagnosis")))


@pytest.mark.slow
def test_importing_a_backup_does_not_give_erased_messages_a_new_life(ana):
    ana.run("s", word := unique("word"), agent="forgetful")
    lines = ana.export()
    age(ana)
    wait_until(lambda: not ana.texts("s"))
    assert ([each["outcome"] for each in ana.import_(lines)], ana.tables_with(word)) == (["refused"], set())


@pytest.mark.slow
def test_the_calls_that_a_retry_needs_stay_until_it_goes_too(ana):
    failed = ana.run("s", f"stumble {(word := unique('word'))}", agent="forgetful")
    retry = ana.wait(ok(ana.http.post(f"/v1/turns/{failed['id']}/retry")))
    age(ana, but=retry["id"])
    wait_until(lambda: ana.get(failed)["skipped"] == "forgotten")
    assert ana.http.post(f"/v1/turns/{retry['id']}/retry?wait=10").status_code in (200, 409)
    assert ana.refunds(word) == 1
    age(ana)
    wait_until(lambda: len(ana.listed("sessions/s/turns")) == 1)
    assert ana.tables_with(word) == set()


@pytest.mark.slow
def test_a_turn_does_not_show_an_approval_that_has_gone_with_an_older_one(ana):
    [approval] = (first := ana.run("s", "refund large", agent="forgetful"))["approvals"]
    age(ana)
    again = ana.run("s", "refund large")
    ok(ana.http.post(f"/v1/approvals/{approval['id']}/decision", json={"approve": False}))
    wait_until(lambda: ana.get(first)["skipped"] == "forgotten")
    assert ana.get(again)["approvals"] == []

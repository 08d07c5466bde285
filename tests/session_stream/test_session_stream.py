import pytest

from tests.support.session_stream import contents, open_stream, text_of_turn
from tests.support.waiting import wait_until
from turnlane.core.ids import SessionKey
from turnlane.features.streams.session_changes import MAX_MESSAGES, MAX_TURNS

CONFIG = """
default_agent = "typist"
[agents.typist]
engine = "python"
target = "typist:reply"
"""
TYPIST = """
import pathlib, time
from turnlane.sdk import RetryLater

def reply(turn):
    yield f"Try {turn.attempt}: "
    while "gate" in turn.metadata and not pathlib.Path(turn.metadata["gate"]).exists() and not turn.cancelled:
        time.sleep(0.02)
    if turn.text == "retry" and turn.attempt == 1:
        raise RetryLater(0)
    yield turn.text
"""


@pytest.fixture(scope="module")
def stack(make_module_stack, postgres):
    return make_module_stack(CONFIG, {"typist.py": TYPIST}, private=True, postgres=postgres)


@pytest.fixture
def gate(tmp_path):
    yield tmp_path / "open"
    (tmp_path / "open").touch()


def say(http, session_id, text, gate=None, wait=0, **fields):
    body = {"input": text, "metadata": {"gate": str(gate)} if gate else {}, **fields}
    return http.post(f"/v1/sessions/{session_id}/turns?wait={wait}", json=body).raise_for_status().json()


def append(stack, session_id, *texts):
    body = {"messages": [{"role": "assistant", "content": text} for text in texts]}
    return stack.http.post(f"/v1/sessions/{session_id}/messages?wait=60", json=body).raise_for_status().json()


def follow(stack, session_id, last_id=None, **query):
    return open_stream(stack.http, f"/v1/sessions/{session_id}/events", last_id, **query)


def test_a_stream_opened_before_its_session_carries_live_text_messages_and_a_persons_reply(stack, gate):
    with follow(stack, "early") as stream:
        turn = say(stack.http, "early", "one", gate)
        stream.until("status", id=turn["id"], status="running")
        stream.until("delta", turn_id=turn["id"], text="Try 1: ")
        queued = say(stack.http, "early", "two")
        stream.until("status", id=queued["id"], status="queued")
        gate.touch()
        stream.until("done", id=append(stack, "early", "A person here.")["id"])
    assert contents(stream.seen) == ["one", "Try 1: one", "two", "Try 1: two", "A person here."]
    assert text_of_turn(stream.seen, turn["id"]) == "Try 1: one"
    stored = stack.http.get("/v1/sessions/early/messages").json()["data"]
    assert [event.data for event in stream.seen if event.kind == "message"] == stored


def test_a_stream_cut_at_any_event_resumes_with_no_gap_or_repeat(stack, gate):
    with follow(stack, "cut") as whole:
        turns = [say(stack.http, "cut", "retry", gate)]
        whole.until("delta")
        turns += [say(stack.http, "cut", text, on_busy="merge") for text in ("a", "b")]
        turns += [say(stack.http, "cut", text) for text in ("cancelled", "last")]
        stack.http.post(f"/v1/turns/{turns[3]['id']}/cancel").raise_for_status()
        gate.touch()
        whole.until("done", seq=5)
    assert "reset" in [event.kind for event in whole.seen]

    for cut in range(1, len(whole.seen)):
        with follow(stack, "cut", whole.seen[cut - 1].id, last_event_id=whole.seen[0].id) as resumed:
            resumed.until("done", seq=5)
        events = whole.seen[:cut] + resumed.seen
        ended = [event.data for event in events if event.kind == "done"]
        assert [turn["seq"] for turn in ended] == [1, 2, 3, 4, 5]
        assert contents(events) == ["retry", "Try 2: retry", "a", "b", "Try 1: a\nb", "last", "Try 1: last"]
        assert all(text_of_turn(events, turn["id"]) == (turn["output_text"] or "") for turn in ended)


def test_a_resumed_stream_goes_on_in_the_middle_of_live_text(stack, gate):
    turn = say(stack.http, "middle", "end", gate)
    with follow(stack, "middle") as first:
        cut = first.until("delta")
    with follow(stack, "middle", last_event_id=cut.id) as second:
        gate.touch()
        second.until("done", id=turn["id"])
    assert [event.data["text"] for event in second.seen if event.kind == "delta"] == ["end"]


def test_an_interrupted_turns_text_is_dropped(stack, gate):
    with follow(stack, "interrupted") as stream:
        first = say(stack.http, "interrupted", "one", gate)
        stream.until("delta")
        stream.until("done", id=say(stack.http, "interrupted", "two", on_busy="interrupt")["id"])
    assert text_of_turn(stream.seen, first["id"]) == ""
    assert contents(stream.seen) == ["one", "two", "Try 1: one\ntwo"]


def test_a_history_longer_than_a_batch_arrives_whole_and_so_does_its_fork(stack):
    texts = [str(number) for number in range(2 * MAX_MESSAGES)]
    append(stack, "long", *texts)
    for number in range(MAX_TURNS + 1):
        texts.append(f"turn {number}")
        last = append(stack, "long", texts[-1])
    with follow(stack, "long") as stream:
        stream.until("done", id=last["id"])
    assert contents(stream.seen) == texts
    assert [event.data["seq"] for event in stream.seen if event.kind == "done"] == list(
        range(1, MAX_TURNS + 3)
    )

    stack.http.post("/v1/sessions/long/fork", json={"id": "long-fork"}).raise_for_status()
    with follow(stack, "long-fork") as stream:
        stream.until("done", id=append(stack, "long-fork", "own")["id"])
    assert contents(stream.seen) == [*texts, "own"]


def test_after_starts_past_a_listed_message(stack):
    append(stack, "after", "one", "two")
    last = append(stack, "after", "three")
    first_id = stack.http.get("/v1/sessions/after/messages").json()["first_id"]
    with follow(stack, "after", after=first_id) as stream:
        stream.until("done", id=last["id"])
    assert contents(stream.seen) == ["two", "three"]


def test_a_message_stored_in_a_removed_ones_place_is_not_skipped(stack):
    with follow(stack, "removed") as stream:
        stream.until("done", id=append(stack, "removed", "one", "two")["id"])
        its = "(SELECT pk FROM sessions WHERE id = 'removed')"
        stack.sql(f"DELETE FROM messages WHERE session_pk = {its} AND position = 2")
        stack.sql("UPDATE sessions SET last_position = 1 WHERE id = 'removed'")
        stream.until("done", id=append(stack, "removed", "three")["id"])
    assert contents(stream.seen) == ["one", "two", "three"]


def test_erasing_ends_the_stream_and_old_ids_do_not_skip_the_next_session(stack):
    with follow(stack, "erased") as stream:
        done = stream.until("done", id=append(stack, "erased", "old")["id"])
        stack.http.delete("/v1/sessions/erased").raise_for_status()
        assert [event.kind for event in stream.rest()] == ["erased"]
    append(stack, "erased", "new")
    with follow(stack, "erased", done.id) as stale:
        [erased] = stale.rest()
    with follow(stack, "erased", erased.id) as fresh:
        fresh.until("done")
    assert contents(fresh.seen) == ["new"]


def test_a_session_of_another_scope_with_the_same_hash_is_not_heard(stack):
    ours, theirs = SessionKey("default", "", "ours-74099"), SessionKey("default", "other", "theirs-8348")
    assert ours.stable_hash() == theirs.stable_hash()
    with follow(stack, ours.id) as stream, stack.client(Turnlane_Scope=theirs.scope) as other:
        for number in (1, 2):
            say(other, theirs.id, "secret", wait=60)
            say(stack.http, ours.id, "mine")
            stream.until("done", seq=number)
    assert "secret" not in str(stream.seen)


@pytest.mark.parametrize("query", [{"last_event_id": "1-0-0-0-done"}, {"after": "msg_none"}, {"afterr": "x"}])
def test_a_bad_starting_point_is_refused(stack, query):
    assert stack.http.get("/v1/sessions/bad/events", params=query).status_code == 400


def test_without_redis_a_stream_still_ends_with_the_stored_text(stack, gate):
    with follow(stack, "no-redis") as stream:
        turn = say(stack.http, "no-redis", "end", gate)
        stream.until("delta")
        stack.redis.kill()
        try:
            wait_until(lambda: "Lost Redis" in stack.web.log())
            gate.touch()
            stream.until("done", id=turn["id"])
        finally:
            stack.redis.start()
    assert text_of_turn(stream.seen, turn["id"]) == "Try 1: end"
    assert contents(stream.seen) == ["end", "Try 1: end"]

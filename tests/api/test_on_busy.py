from tests.support.api import error_of, path
from tests.support.waiting import wait_until


def test_reject_refuses_only_while_busy_and_after_the_idempotency_key(api, session, gate):
    first = api.start(session, f"gate {gate}", on_busy="reject", key="k")
    assert error_of(api.post(session, "no", on_busy="reject"), 409)["code"] == "session_busy"
    assert api.submit(session, f"gate {gate}", on_busy="reject", key="k")["id"] == first["id"]
    api.open_gate(gate)
    api.wait(first)
    assert api.run(session, "yes", on_busy="reject")["seq"] == 2


def test_neighbouring_merge_turns_get_one_engine_call(api, session, gate):
    api.start(session, f"gate {gate}")
    burst = [api.submit(session, text, on_busy="merge") for text in "abc"]
    api.open_gate(gate)
    a, b, c = map(api.wait, burst)

    assert [(turn["merged_into"], turn["output"]) for turn in (a, b)] == [(c["id"], [])] * 2
    assert (c["merged_into"], c["output_text"]) == (None, "2: a\nb\nc")
    assert [len(api.runs(turn)) for turn in burst] == [0, 0, 1]
    assert [row["turn_id"] for row in api.rows(session)[2:]] == [a["id"], b["id"], c["id"], c["id"]]


def test_a_merge_crosses_neither_an_append_nor_a_handoff(api, session, gate):
    api.start(session, f"gate {gate}")
    api.submit(session, "a", on_busy="merge")
    api.append(session, "a person")
    api.submit(session, "b", on_busy="merge")
    api.submit(session, "c", on_busy="merge", agent="other", handoff=True)
    last = api.submit(session, "d", on_busy="merge")
    api.open_gate(gate)
    api.wait(last)
    assert api.texts(session)[2:] == ["a", "2: a", "a person", "b", "5: b", "c", "d", "7: c\nd"]


def test_merged_turns_fail_together_and_are_retried_together(api, session, gate):
    api.start(session, f"gate {gate}")
    texts = ["one", "two", "raise no@1"]
    burst = [api.submit(session, text, on_busy="merge") for text in texts]
    api.open_gate(gate)
    assert [api.wait(turn)["status"] for turn in burst] == ["failed"] * 3
    retried = [api.http.post(f"/v1/turns/{turn['id']}/retry").json() for turn in burst]
    assert len({turn["id"] for turn in retried}) == 1
    assert [message["content"] for message in retried[0]["input"]] == texts
    assert retried[0]["root_id"] == burst[-1]["id"]


def test_a_merge_waits_for_a_pause_in_the_typing(api, session):
    first = api.submit(session, "a", agent="patient")
    api.submit(session, "b")
    now = api.get(first)
    assert (now["status"], now["waiting_for"]) == ("queued", "merge")
    assert now["not_before"] > first["not_before"]
    api.http.delete(path(session))


def test_steady_typing_still_gets_an_answer(api, session):
    first = api.submit(session, "a", agent="capped")
    wait_until(lambda: api.submit(session, "more") and api.get(first)["finished_at"], interval=0.2)
    assert api.get(first)["merged_into"]


def test_an_interrupt_takes_over_the_unfinished_inputs(api, session, gate):
    running = api.start(session, f"gate {gate}@1")
    queued = api.submit(session, "second")
    last = api.submit(session, "third", on_busy="interrupt")
    api.open_gate(gate)

    for turn in (running, queued):
        assert (api.wait(turn)["status"], api.get(turn)["merged_into"]) == ("cancelled", last["id"])
    inputs = [f"gate {gate}@1", "second", "third"]
    assert [message["content"] for message in api.wait(last)["input"]] == inputs
    assert api.texts(session)[:-1] == inputs
    assert last["id"] in error_of(api.http.post(f"/v1/turns/{queued['id']}/retry"), 409)["message"]


def test_an_interrupt_stops_at_an_append(api, session, gate):
    running = api.start(session, f"gate {gate}")
    api.append(session, "a person")
    api.submit(session, "a")
    last = api.submit(session, "b", on_busy="interrupt")
    api.open_gate(gate)
    api.wait(last)
    assert api.get(running)["status"] == "completed"
    assert api.texts(session)[2:] == ["a person", "a", "b", "3: a\nb"]


def test_a_pause_silences_the_running_turn_and_later_ones(api, session, gate):
    running = api.start(session, f"gate {gate}")
    assert api.patch(session, paused=True)["paused"]
    later = api.submit(session, "anyone there?")
    api.append(session, "A person here.")
    api.patch(session, paused=False)

    assert api.chat(session, "thanks") == "3: thanks"
    for turn in map(api.wait, (running, later)):
        assert (turn["status"], turn["skipped"], turn["output"]) == ("completed", "paused", [])
    assert api.texts(session)[:3] == [f"gate {gate}", "anyone there?", "A person here."]

from contextlib import suppress
from itertools import chain

import httpx2
import pytest

from tests.support.api import FILES, Api, config, shown


def take_until(events, text):
    seen = []
    while shown(seen) != text:
        seen.append(next(events))
    return seen


def test_text_arrives_while_the_turn_runs(api, session, gate):
    turn = api.submit(session, f"say Hello;gate {gate};say , 世界\u2028!")
    with api.events(turn) as events:
        seen = take_until(events, "Hello")
        assert api.get(turn)["status"] == "running"
        api.open_gate(gate)
        seen += events
    assert seen[0].kind == "status"
    assert shown(seen) == "Hello, 世界\u2028!"


def test_a_stream_cut_at_any_event_resumes_with_no_gap_or_repeat(api, session, gate):
    turn = api.submit(session, f"say one ;gate {gate}1;say two ;gate {gate}2;say three")
    with api.events(turn) as events:
        seen = take_until(events, "one ")
        api.open_gate(f"{gate}1")
        seen += take_until(events, "two ")
        for cut in range(1, len(seen)):
            with api.events(turn, after=seen[cut - 1].id) as resumed:
                assert take_until(chain(seen[:cut], resumed), "one two ")[-1].id == seen[-1].id
        api.open_gate(f"{gate}2")
        seen += events

    assert seen[-1].data == api.get(turn)
    assert len({event.id for event in seen}) == len(seen)
    for cut in range(1, len(seen)):
        with api.events(turn, after=seen[cut - 1].id) as resumed:
            rest = list(resumed)
        assert shown(seen[:cut] + rest) == "one two three"
        assert "reset" not in [event.kind for event in rest]
    assert (
        api.http.get(f"/v1/turns/{turn['id']}/events", headers={"Last-Event-ID": seen[-1].id}).status_code
        == 204
    )


def test_a_retry_resets_the_text(api, session, gate):
    turn = api.submit(session, f"say wrong@1;gate {gate};retry 0@1;say right")
    with api.events(turn) as events:
        seen = take_until(events, "wrong")
        api.open_gate(gate)
        seen += events
    assert [event.kind for event in seen].count("reset") == 1
    assert shown(seen) == seen[-1].data["output_text"] == "right"


def test_a_failed_turns_stream_takes_its_text_back(api, session, gate):
    turn = api.submit(session, f"say half;gate {gate};raise no")
    with api.events(turn) as events:
        seen = take_until(events, "half")
        api.open_gate(gate)
        seen += events
    assert (shown(seen), seen[-1].data["status"]) == ("", "failed")


def test_a_foreign_event_id_is_refused(api, session):
    turn = api.run(session, "hi")
    assert api.http.get(f"/v1/turns/{turn['id']}/events", headers={"Last-Event-ID": "7"}).status_code == 400


@pytest.fixture(scope="module")
def fragile(make_module_stack):
    return Api(make_module_stack(config(), FILES, private=True, env={"TURNLANE_LEASE_SECONDS": 2}))


def stop_web(stack):
    stack.web.terminate()
    assert stack.web.wait(8) == 0, "An open stream held up the shutdown."
    stack.start_web()


FAULTS = {
    "web stopped": stop_web,
    "web killed": lambda stack: (stack.web.kill(), stack.start_web()),
    "worker killed": lambda stack: (stack.workers[-1].kill(), stack.start_worker()),
    "Redis flushed": lambda stack: stack.redis.flush(),
    "Redis restarted": lambda stack: stack.redis.restart(),
}


@pytest.mark.slow
@pytest.mark.parametrize("fault", FAULTS)
def test_a_stream_ends_with_the_stored_text_across_a_fault(fragile, session, gate, fault):
    turn = fragile.submit(session, f"say first @1;say again @2;gate {gate};say last")
    with fragile.events(turn) as events:
        seen = take_until(events, "first ")
        FAULTS[fault](fragile.stack)
        with fragile.events(turn) as newcomer:
            fragile.open_gate(gate)
            late = list(newcomer)
        with suppress(httpx2.TransportError):
            seen.extend(events)
    if seen[-1].kind != "done":
        with fragile.events(turn, after=seen[-1].id) as events:
            seen += events
    expected = "again last" if fault == "worker killed" else "first last"
    assert shown(seen) == shown(late) == fragile.texts(session)[-1] == expected

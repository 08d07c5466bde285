"""What a session stores grows with what was said, and every past state can still be had."""

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.queue.driver import OWNER
from turnlane.core.json_delta import apply_delta, short_delta
from turnlane.core.jsonio import dumps
from turnlane.features.sessions.changing import patch
from turnlane.features.sessions.forking import fork
from turnlane.queue.cancel import cancel
from turnlane.queue.finish import Outcome, finish_turn

VALUES = st.recursive(
    st.sampled_from([None, True, 1, 1.0, 0, "", "a", "ab", "aba"]),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.sampled_from("abc"), inner),
    max_leaves=10,
)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(VALUES, VALUES)
def test_a_delta_gives_back_exactly_the_new_value(old, new):
    old, new = ({"large": "x" * 3000, "value": value} for value in (old, new))
    delta = short_delta(old, new)
    assert dumps(apply_delta(old, delta) if delta else new) == dumps(new)


def stored_bytes(queue, *columns):
    sizes = " + ".join(f"coalesce(length({column}::text), 0)" for column in columns)
    return queue.sql(f"SELECT sum({sizes}) FROM turnlane.turns")[0][0]


def state_of_fork(queue, turn_id):
    return fork(queue, OWNER.session("s"), None, turn_id, None).state


def test_a_growing_state_takes_linear_space_and_forks_as_it_was(queue):
    states = {}
    for number in range(100):
        if number == 70:
            patch(queue, OWNER.session("s"), {"state": queue.state("s") | {"plan": "gold"}})
        turn_id, claim = queue.submit("s"), queue.claim("s")
        notes = [*claim.state.get("notes", []), f"{number:0200}"]
        states[turn_id] = claim.state | {"count": number, "notes": notes, "log": "".join(notes)}
        finish_turn(queue.db, claim, Outcome(status="completed", state=states[turn_id]))
    assert stored_bytes(queue, "state", "state_delta") < 3 * len(dumps(states[turn_id]))
    for turn_id in list(states)[1::7]:
        assert dumps(state_of_fork(queue, turn_id)) == dumps(states[turn_id])


def test_a_fork_at_a_cancelled_turn_has_the_state_that_was_patched_before_it(queue):
    patch(queue, OWNER.session("s"), {"state": {"plan": "gold"}})
    cancel(queue, OWNER, cancelled := queue.submit("s"))
    queue.submit("s")
    queue.complete(queue.claim("s"))
    assert state_of_fork(queue, cancelled) == {"plan": "gold"}


def test_a_run_of_interrupts_takes_linear_space(queue):
    texts = [f"{number:01000}" for number in range(20)]
    for text in texts:
        queue.submit("s", text, on_busy="interrupt")
    assert stored_bytes(queue, "input") < 2.1 * len("".join(texts))
    queue.complete(queue.claim("s"))
    assert queue.texts("s") == [*texts, "reply"]

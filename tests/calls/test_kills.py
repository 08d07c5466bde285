"""One worker is killed with a refund at each point of its life, and one is stopped while a refund runs."""

import pytest

from tests.calls.conftest import Till
from tests.support.waiting import wait_until
from turnlane.engines.tools.outcomes import UNKNOWN_OUTCOME

pytestmark = pytest.mark.slow

NOTHING, DONE = (0, False, 0), (1, True, 1)
# The payments, the call's status, what the agent is told, and the effects.
EXPECTED = {
    "requested": (["A7"], "succeeded", "receipt R-55", DONE),
    "deciding": (["A7"], "succeeded", "receipt R-55", DONE),
    "held": (["A7"], "succeeded", "receipt R-55", DONE),
    "started": ([], "unknown", UNKNOWN_OUTCOME, NOTHING),
    "paid": (["A7"], "unknown", UNKNOWN_OUTCOME, NOTHING),
    "saved": (["A7"], "succeeded", "receipt R-55", DONE),
}
_AFTER_APPROVAL = ("started", "paid", "saved")


@pytest.fixture(scope="module")
def killed(shop):
    """For each point: its session, and the turn that was running."""
    with shop.client(Turnlane_Scope="customer") as http:
        running = {}
        for point in EXPECTED:
            one = Till(shop, http, point)
            turn = one.submit(one.id, "refund A7", agent="careful")
            if point in _AFTER_APPROVAL:
                one.wait(turn)
                turn = one.approve()
            one.until_reached()
            running[point] = one, turn
        shop.workers[-1].kill()
        shop.start_worker()
        yield running


@pytest.mark.parametrize("point", EXPECTED)
def test_a_kill_at_any_point_pays_at_most_once_and_says_what_is_known(killed, point):
    one, turn = killed[point]
    assert one.wait(turn)["attempts"] == 2
    told = one.wait(turn if point in _AFTER_APPROVAL else one.approve())["output_text"]
    [call], [approval] = one.listed("calls"), one.listed("approvals")
    assert (one.payments(), call["status"], told, one.effects()) == EXPECTED[point]
    assert approval["call_status"] == call["status"]


def test_a_stopping_worker_hands_the_turn_on_and_finishes_its_call(shop, till):
    one, stopping = till("paid"), shop.workers[-1]
    turn = one.submit(one.id, "refund A7")
    one.until_reached()
    stopping.terminate()
    wait_until(lambda: "waits for running tool calls" in stopping.log())
    shop.start_worker()
    one.until(turn, attempts=2)
    one.go_on()
    assert (one.wait(turn)["output_text"], one.payments(), one.effects()) == ("receipt R-55", ["A7"], DONE)
    assert stopping.wait() == 0

"""A result that comes after its attempt has ended reaches the agent, and its changes count once."""

import pytest

from tests.support.waiting import wait_until
from turnlane.engines.tools.outcomes import UNKNOWN_OUTCOME


def cancel_within_call(one, text, **options):
    turn = one.submit(one.id, text, **options)
    one.until_reached()
    one.cancel(turn)


def finish_call(one):
    one.go_on()
    wait_until(lambda: {call["status"] for call in one.listed("calls")} == {"succeeded"})


def test_a_call_goes_on_through_its_own_steps_after_a_cancel(till):
    one = till("paid")
    cancel_within_call(one, "mail A7")
    finish_call(one)
    assert (one.effects()[0], one.chat(one.id, "mail A7"), one.effects()[0]) == (2, "posted", 2)


def test_a_second_cancel_keeps_a_late_change(till):
    one = till("paid")
    cancel_within_call(one, "refund A7")
    second = one.submit(one.id, "linger")
    wait_until(lambda: len(one.listed("calls", status="succeeded")) == 1)
    finish_call(one)
    one.cancel(second)
    assert (one.payments(), one.effects()[0]) == (["A7", "B2"], 2)


def test_a_retry_of_the_next_turn_keeps_a_late_change(till):
    one = till("paid")
    cancel_within_call(one, "refund A7")
    second = one.submit(one.id, f"stumble {one.id}-gate")
    wait_until(lambda: len(one.listed("calls", status="succeeded")) == 1)
    finish_call(one)
    one.open_gate(f"{one.id}-gate")
    assert (one.wait(second)["attempts"], one.payments(), one.effects()[0]) == (2, ["A7", "B2"], 2)


def test_a_repeatable_call_that_was_cut_off_lends_the_next_turn_its_key(till):
    one = till("paid")
    cancel_within_call(one, "charge", agent="keyed")
    assert [one.chat(one.id, "charge") for _ in range(2)] == ["charged"] * 2
    one.go_on()
    first, again, new = one.payments()
    assert first == again != new


@pytest.mark.slow
def test_a_result_that_a_fallback_never_saw_is_given_to_the_next_turn(till):
    one = till("paid")
    assert one.chat(one.id, "refund A7", agent="quitter") == "Sorry."
    finish_call(one)
    assert (one.chat(one.id, "refund A7"), one.payments()) == ("receipt R-55", ["A7"])


@pytest.mark.slow
def test_a_result_between_two_attempts_outlasts_a_cancel(till):
    one = till("paid")
    turn = one.submit(one.id, "refund A7", agent="hasty")
    one.until(turn, waiting_for="retry")
    one.stack.sql(
        "UPDATE turnlane.turns SET not_before = now() + interval '1 hour' WHERE id = %s", [turn["id"]]
    )
    finish_call(one)
    one.cancel(turn)
    assert "R-55" in one.chat(one.id, "what happened")
    assert one.payments() == ["A7"]


@pytest.mark.slow
def test_a_check_that_finds_nothing_does_not_repeat_a_running_call(till):
    one = till("paid")
    assert one.chat(one.id, "wire", agent="checked") == UNKNOWN_OUTCOME
    assert one.chat(one.id, "wire") == UNKNOWN_OUTCOME
    finish_call(one)
    assert (one.chat(one.id, "wire"), len(one.payments())) == ("charged", 1)


@pytest.mark.slow
def test_a_repeatable_call_that_ran_again_counts_once_when_its_frozen_worker_wakes(shop, till):
    one = till("paid")
    turn = one.submit(one.id, "refund A7", agent="keyed")
    one.until_reached()
    frozen = shop.workers[-1]
    frozen.freeze()
    shop.start_worker()
    assert one.wait(turn)["output_text"] == "receipt R-55"
    one.go_on()
    frozen.thaw()
    wait_until((shop.folder / f"ending {one.id} 1").exists)
    frozen.stop()
    assert (one.payments(), one.effects()) == (["A7", "A7"], (1, True, 1))

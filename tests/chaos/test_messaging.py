import pytest

from tests.chaos.messaging import run_messaging_chaos
from turnlane.db.revision import SCHEMA

pytestmark = pytest.mark.slow


def test_each_message_is_one_turn_and_each_reply_is_sent_once_and_in_order_or_is_visibly_unknown():
    counts, problems = run_messaging_chaos(messages=750, kills=3, seed=1)
    assert problems == []
    assert counts["messages"] == 750 and counts["copies"] and counts["replies delivered"]


def test_the_checker_fails_when_a_part_is_skipped():
    skipping = f"""CREATE OR REPLACE FUNCTION {SCHEMA}.spent_part_numbers(p_id text) RETURNS integer[]
        LANGUAGE sql AS 'SELECT ARRAY[1]'"""
    _, problems = run_messaging_chaos(messages=75, kills=0, seed=1, sabotage=skipping)
    assert "lost or reordered" in {kind for kind, _ in problems}

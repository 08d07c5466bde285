"""Tests of an agent that need no server. Run `pytest` in this folder."""

import pytest
from basket import reply

from turnlane.sdk import AgentHarness, TurnContext, TurnFailed


def test_one_turn_needs_only_a_turn_context():
    turn = TurnContext(text="add tea", state={"basket": ["milk"]})
    assert reply(turn) == "In your basket: milk, tea."


def test_each_session_has_its_own_basket():
    harness = AgentHarness(reply)
    harness.chat("alice", "add tea")
    assert harness.chat("alice", "show") == "In your basket: tea."
    assert harness.chat("bob", "show") == "In your basket: nothing."


def test_a_failed_turn_changes_nothing():
    harness = AgentHarness(reply)
    harness.store.update("alice", state={"basket": ["tea", "milk", "jam"]})
    with pytest.raises(TurnFailed, match="full"):
        harness.chat("alice", "add bread")
    assert harness.chat("alice", "show") == "In your basket: tea, milk, jam."

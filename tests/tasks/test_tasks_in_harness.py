"""The harness runs tasks when time passes."""

import pytest

from turnlane.features.tasks.types import MAX_PER_MESSAGE
from turnlane.sdk import AgentHarness, TurnFailed


def front(turn):
    return f"{turn.task.status}: {turn.task.output_text}" if turn.task else turn.delegate("back", turn.text)


def test_the_result_comes_when_time_passes():
    harness = AgentHarness(front, delegates={"back": lambda turn: turn.text.upper()})
    task = harness.chat("ana", "dig")
    assert [(each.id, each.status) for each in harness.tasks("ana")] == [(task, "running")]
    assert (harness.advance(), harness.advance()) == (["completed: DIG"], [])


def test_a_failure_is_a_result():
    harness = AgentHarness(front, delegates={"back": lambda turn: 1 / 0})
    harness.chat("ana", "dig")
    assert harness.advance() == ["failed: None"]


def test_a_child_waits_for_an_approval_that_it_has_inherited(tmp_path):
    (tmp_path / "tiny_crew.py").write_text(
        "def pay() -> str: return 'paid'\n"
        "def front(turn): return turn.task.output_text if turn.task else turn.delegate('back', 'pay')\n"
        "def back(turn): return turn.approval.result if turn.approval else turn.call_tool('pay')\n"
    )
    both = 'engine = "python"\ntools = ["tiny_crew:pay"]\n'
    (config := tmp_path / "turnlane.toml").write_text(
        f'[agents.front]\n{both}target = "tiny_crew:front"\ndelegates = ["back"]\ntool_rules.pay.approval = "user"\n'
        f'[agents.back]\n{both}target = "tiny_crew:back"\n'
    )
    harness = AgentHarness("front", config)
    harness.chat("ana", "go")
    assert (harness.advance(), harness.tasks()[0].waiting_for) == ([], "approval")
    harness.decide(harness.approvals()[0], True)
    assert harness.advance() == ["paid"]


def test_two_agents_cannot_keep_each_other_busy_for_ever():
    harness = AgentHarness(
        lambda turn: turn.delegate("back", "more"), delegates={"back": lambda turn: "done"}
    )
    harness.chat("ana", "go")
    with pytest.raises(TurnFailed, match="since the user's last message"):
        harness.advance()
    assert len(harness.tasks()) == MAX_PER_MESSAGE


def test_an_agent_with_no_delegates_is_told_so():
    with pytest.raises(TurnFailed, match="has no delegates"):
        AgentHarness(front).chat("ana", "dig")

"""Every engine asks before each model call whether it may spend, and can go on later from where it was held."""

import pytest

from tests.approvals.test_engines import ENGINES, REFUND, Shop
from tests.engines.attempts import Recorder, Subject, exchanges, model, python
from tests.support.model_server import calls, fail, say
from turnlane.engines.failures import HELD
from turnlane.features.approvals.types import Decision
from turnlane.sdk import TurnContext

DECISION = Decision(id="apr_1", tool="refund", arguments={"order": "7"}, status="approved")
APPROVED = {"trigger": "approval", "decision": DECISION}


class Allowing(Recorder):
    """Allows this many model calls."""

    def __init__(self, most):
        super().__init__()
        self.most = most

    def may_spend(self):
        return len(self.models) < self.most


@pytest.fixture
def shop(server, monkeypatch):
    monkeypatch.setenv("DEDALUS_API_KEY", "stand-in")
    return Shop(server)


@pytest.fixture(
    params=[pytest.param(name, marks=[] if name == "openai" else pytest.mark.slow) for name in ENGINES]
)
def agent(request, shop):
    if request.param in ("openai", "dedalus"):
        return model(shop.server, request.param, tools=[shop.refund])
    built = getattr(shop, request.param)(None, None)
    return Subject(built["engine"], target=built["agent"])


def test_a_turn_is_held_between_two_model_calls_and_repeats_nothing(agent, shop, server):
    server.script(calls(REFUND), say("Paid."))
    assert (agent.error(hooks=Allowing(0)).code, server.requests) == (HELD, [])
    hooks = Allowing(1)
    assert (agent.error(hooks=hooks).code, len(server.requests)) == (HELD, 1)
    assert agent.run(attempt=2, **hooks.left()).output[-1]["content"] == "Paid."
    assert (shop.paid, len(server.requests)) == (["7"], 2)


def test_an_approved_call_is_made_before_its_turn_is_held(agent, shop, server):
    hooks = Allowing(0)
    assert (agent.error(hooks=hooks, **APPROVED).code, shop.paid) == (HELD, ["7"])
    agent.run(attempt=2, **hooks.left(), **APPROVED)
    assert (shop.paid, len(server.requests)) == (["7"], 1)


def test_a_python_agent_is_held_before_it_starts_and_between_its_model_calls(shop):
    asked = []

    def reply(turn):
        for number in range(3):
            turn.step("ask", lambda number=number: asked.append(number) or turn.add_usage("m", 1, 1))
        return "Done."

    agent = python(reply, tools=[shop.refund])
    assert (agent.error(hooks=Allowing(0), **APPROVED).code, shop.paid, asked) == (HELD, ["7"], [])
    hooks = Allowing(2)
    assert (agent.error(hooks=hooks).code, asked) == (HELD, [0, 1])
    agent.run(attempt=2, **hooks.left())
    assert asked == [0, 1, 2]


def test_a_call_that_must_not_run_twice_may_finish_its_own_model_calls():
    def research(turn: TurnContext) -> str:
        return "".join(turn.step("ask", lambda: turn.add_usage("m", 1, 1) or "a") for _ in range(3))

    agent = python(lambda turn: turn.call_tool("research"), tools=[research])
    assert agent.run(hooks=Allowing(1)).output[-1]["content"] == "aaa"


def test_a_summary_is_held_too_and_leaves_the_approved_call_to_the_turn(shop, server):
    brief = {"engine": "openai", "model": "m", "base_url": server.url, "tools": [shop.refund]}
    context = {"max_messages": 4, "summarize_with": "brief"}
    agent = model(server, tools=[shop.refund], context=context, others={"brief": brief})
    assert agent.error(hooks=Allowing(0), history=exchanges(10), **APPROVED).code == HELD
    assert (server.requests, shop.paid) == ([], ["7"])


def test_a_trial_prompt_is_held_too(server):
    server.script(fail(400))
    assert model(server).error(hooks=Allowing(1), history=exchanges(10)).code == HELD
    assert len(server.requests) == 1

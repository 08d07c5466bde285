"""What trials may conclude from an unsteady server, what they may cost, and what they may run."""

import itertools

import pytest

from tests.engines.attempts import Subject, assistant, exchanges, model
from tests.prompts.strict import found, image, strict
from tests.prompts.test_recovery import FRAMEWORKS, framework
from tests.support.model_server import delta, events, fail, say
from turnlane.core.errors import EngineError
from turnlane.engines.fitting import recovery

DEAD = [*exchanges(4), image("dead"), assistant("Nice."), *exchanges(2)]


def outcome(agent, **fields):
    try:
        return agent.run(**fields)
    except EngineError:
        return None


@pytest.mark.parametrize("pattern", ["x.", "x.x", "x.xx", "x.x.x", "x.xxx", "x.xx.", "x.xxxxxxxxxx"])
def test_a_server_that_fails_now_and_then_costs_no_history(server, pattern):
    agent = model(server)
    for length in range(1, 9):
        answers = itertools.cycle(fail(500) if sign == "x" else say("ok") for sign in pattern)
        server.default = lambda request, answers=answers: next(answers)(request)
        done = outcome(agent, history=exchanges(length), attempt=2)
        assert done is None or (done.prompt_changes, done.window_state) == ([], None)


@pytest.mark.parametrize("status", [500, 401, 403])
@pytest.mark.parametrize("length", [2, 5, 99])
def test_trouble_that_begins_among_the_trials_is_not_blamed_on_the_history(server, status, length):
    number, agent, turn = itertools.count(), model(server), f"turn_{status}_{length}"
    server.default = lambda request: (fail(status) if 3 <= next(number) < 3 + length else strict)(request)
    done = outcome(agent, history=DEAD, id=turn)
    server.default = strict
    done = done or agent.run(history=DEAD, id=turn, attempt=2)
    assert agent.run(history=DEAD, window_state=done.window_state).prompt_changes == ["attachment_removed"]


@pytest.mark.parametrize(("status", "lasts"), [(500, True), (503, False), (504, False), (529, False)])
def test_an_overloaded_server_that_takes_only_short_prompts_is_not_remembered(server, status, lasts):
    server.default = lambda request: (fail(status) if len(request.messages) > 5 else say("ok"))(request)
    done = model(server).run(history=exchanges(8), attempt=2)
    assert (done.prompt_changes, bool(done.window_state)) == (["history_shortened"], lasts)


def test_a_reply_that_always_breaks_off_late_is_not_paid_for_again_and_again(server, monkeypatch):
    monkeypatch.setattr(recovery, "TRIAL_REPLY_SECONDS", -1)
    server.default = events(delta(content="Well"), {"error": {"message": "Lost it."}})
    assert model(server).error(history=exchanges(3), attempt=2).retryable
    assert len(server.requests) <= 6


def graph(server, *nodes):
    from langchain_openai import ChatOpenAI
    from langgraph.graph import START, MessagesState, StateGraph

    chat = ChatOpenAI(model="m", base_url=server.url, api_key="x", max_retries=0)
    steps = [
        (f"node{n}", lambda state, node=node: node(chat, state["messages"])) for n, node in enumerate(nodes)
    ]
    built = StateGraph(MessagesState).add_sequence(steps).add_edge(START, "node0")
    return Subject("langgraph", target=built.compile())


def answer(chat, messages):
    return {"messages": [chat.invoke(messages)]}


@pytest.mark.slow
def test_no_node_gets_the_reply_of_a_trial(server):
    def classify_and_answer(chat, messages):
        chat.invoke("Which desk?")
        return answer(chat, messages)

    server.default, mailed = strict, []
    agent = graph(server, classify_and_answer, lambda _, messages: mailed.append(messages[-1].text))
    assert agent.run(history=DEAD).prompt_changes == ["attachment_removed"]
    assert mailed == ["Fine."]


@pytest.mark.slow
def test_a_trial_does_not_run_a_tool_that_a_node_calls_by_itself(server):
    from langchain_core.tools import tool

    server.default, paid = strict, []
    refund = tool("refund", description="Pay back.")(lambda order: paid.append(order))
    agent = graph(server, lambda *_: refund.invoke({"order": "7"}), answer)
    assert (agent.run(history=DEAD).prompt_changes, paid) == (["attachment_removed"], ["7"])


@pytest.mark.slow
def test_the_outage_of_a_nodes_own_service_starts_no_trial(server):
    def down(*_):
        tried.append(1)
        raise type("Down", (Exception,), {"status_code": 503})()

    tried = []
    assert graph(server, down, answer).error(history=DEAD, attempt=2).retryable
    assert tried == [1]


@pytest.mark.slow
@pytest.mark.parametrize("name", FRAMEWORKS)
def test_no_framework_goes_on_after_a_trials_reply(server, monkeypatch, name):
    def look(at: str) -> str:
        """Look at something."""
        return found(at)

    def reply(*arguments):
        ended.append(whole(*arguments))
        return ended[-1]

    server.default, ended = strict, []
    agent = Subject(name, target=framework(name, server.url, look))
    engine = agent.runner._agents["subject"].engine
    whole = engine.reply
    monkeypatch.setattr(engine, "reply", reply)
    changes = agent.run("look bad", history=DEAD).prompt_changes
    assert (changes, len(ended)) == (["attachment_removed", "tool_result_removed"], 1)


@pytest.mark.parametrize("refusals", range(1, 9))
def test_a_run_of_chance_refusals_is_not_remembered(server, refusals):
    server.script(fail(400), say("trial"), *[fail(400)] * refusals)
    done = outcome(model(server), history=exchanges(5))
    assert done is None or done.window_state is None

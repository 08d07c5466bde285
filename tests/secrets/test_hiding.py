"""A secret is hidden in whichever form an agent's code gives it to Turnlane."""

import base64
import json

import pytest
from langgraph.graph import START, MessagesState, StateGraph

from tests.engines.attempts import Recorder, Subject, model, python
from tests.support.model_server import ModelServer, calls, say

TOKEN = 'tok-é/"1+\n2'
SECRETS = {"bank": TOKEN}


@pytest.mark.parametrize("size", [1, 2, 7])
def test_it_is_hidden_in_a_stream_of_pieces(size):
    text = f"a tok {TOKEN}{TOKEN} to"
    agent = python(lambda turn: (text[at : at + size] for at in range(0, len(text), size)))
    result = agent.run(hooks=(hooks := Recorder()), secrets=SECRETS)
    assert "".join(hooks.pieces) == result.text == "a tok [secret][secret] to"


def test_text_that_ends_as_it_begins_is_sent_before_the_tool_runs():
    hooks, sent = Recorder(), []

    def look() -> str:
        sent.append("".join(hooks.pieces))
        return "Found."

    with ModelServer() as server:
        server.script(calls(("look", {}), text="One moment"), say("Done."))
        model(server, tools=[look]).run(hooks=hooks, secrets=SECRETS)
    assert sent == ["One moment"]


def test_it_is_hidden_in_a_result_that_is_stored_as_json():
    def look() -> dict:
        return {"token": TOKEN}

    result = python(lambda turn: turn.call_tool("look"), tools=[look]).run(secrets=SECRETS)
    assert json.loads(result.text) == {"token": "[secret]"}


def test_it_is_hidden_in_the_url_of_an_error():
    def reply(turn):
        raise OSError("401 for /me?token=tok-%C3%A9%2F%221%2B%0A2")

    assert python(reply).error(secrets=SECRETS).message == "OSError: 401 for /me?token=[secret]"


def test_it_is_hidden_in_an_error_that_is_cut_short_within_it():
    token = "-".join(map(str, range(500)))

    def look() -> str:
        raise OSError(f"Refused {token}")

    def reply(turn):
        assert turn.call_tool("look") == "Error: OSError: Refused [secret]"
        turn.step("look", look)

    error = python(reply, tools=[look]).error(hooks=(hooks := Recorder()), secrets={"bank": token})
    assert error.message == "OSError: Refused [secret]"
    assert token[:20] not in repr(hooks.steps)


def test_it_is_hidden_in_what_the_user_is_asked_to_approve():
    def pay(token: str) -> str:
        return "Paid."

    rules = {"pay": {"approval": "user", "approval_prompt": "Pay with {token}?"}}
    agent = python(lambda turn: turn.call_tool("pay", token=TOKEN), tools=[pay], tool_rules=rules)
    assert agent.run(secrets=SECRETS).prompts == ["Pay with [secret]?"]


def test_it_is_hidden_in_a_graphs_state_that_is_not_json():
    class State(MessagesState):
        tokens: set[str]

    def keep(state, config):
        seen = repr(state.get("tokens"))
        return {"tokens": {config["configurable"]["turn"].secrets["bank"]}, "messages": [("ai", seen)]}

    agent = Subject("langgraph", target=StateGraph(State).add_node(keep).add_edge(START, "keep").compile())
    state = agent.run(secrets=SECRETS).state
    assert TOKEN.encode() not in base64.b64decode(state["langgraph"]["tokens"]["__packed__"][1])
    assert agent.run(state=state, secrets=SECRETS).text == repr({"*" * len(TOKEN.encode())})

"""What a turn's steps did, once it is retried, interrupted, merged or run in a child process."""

import pytest

from tests.support.api import Api, ok, unique
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow

CONFIG = """
default_agent = "shop"
[agents.shop]
engine = "python"
target = "shop:reply"
tools = ["shop:pay"]
"""
CODE = """
import time
from pathlib import Path

from turnlane.sdk import TurnContext

FOLDER = Path(__file__).parent


def wait_for(name):
    while not (FOLDER / name).exists():
        time.sleep(0.02)


def pay(turn: TurnContext, slowly: bool = False):
    with (FOLDER / f"paid {turn.session_id}").open("a") as ledger:
        ledger.write("x")
    if slowly:
        wait_for(turn.session_id)
    turn.state["owed"] = turn.state.get("owed", 0) + 10


def reply(turn):
    if turn.text == "settle":
        del turn.state["owed"]
    elif turn.text == "hold":
        wait_for(turn.session_id)
    elif "within" in turn.text:
        turn.step("pay", lambda: turn.call_tool("pay"))
        while "never mind" not in turn.text and not turn.cancelled:
            time.sleep(0.02)
    elif "pay" in turn.text:
        turn.call_tool("pay", slowly="slowly" in turn.text)
        if turn.id == turn.root_id:
            raise ValueError("It went wrong.")
    else:
        turn.step("note", lambda: [message["content"] for message in turn.input])
    return "ok"
"""


@pytest.fixture(scope="module")
def api(make_module_stack):
    return Api(make_module_stack(CONFIG, {"shop.py": CODE}))


@pytest.fixture
def session():
    return unique()


def payments(api, session):
    ledger = api.stack.folder / f"paid {session}"
    return len(ledger.read_text()) if ledger.exists() else 0


def step_statuses(api, turn):
    return [step["status"] for step in ok(api.http.get(f"/v1/turns/{turn['id']}/steps"))["data"]]


def retry(api, turn):
    return ok(api.http.post(f"/v1/turns/{turn['id']}/retry?wait=60"), 200)


def test_a_retry_does_not_redo_a_change_that_a_later_turn_undid(api, session):
    failed = api.run(session, "pay")
    assert api.session(session)["state"] == {"owed": 10}
    api.chat(session, "settle")
    assert retry(api, failed)["status"] == "completed"
    assert (api.session(session)["state"], payments(api, session)) == ({}, 1)


def test_a_retry_makes_the_change_of_a_call_that_ended_after_its_turn(api, session):
    turn = api.submit(session, "pay slowly")
    wait_until(lambda: payments(api, session))
    api.cancel(turn)
    api.open_gate(session)
    wait_until(lambda: step_statuses(api, turn) == ["completed"])
    assert retry(api, turn)["status"] == "completed"
    assert (api.session(session)["state"], payments(api, session)) == ({"owed": 10}, 1)


def test_an_interrupt_does_not_repeat_a_call_made_within_a_step(api, session):
    turn = api.submit(session, "within")
    wait_until(lambda: step_statuses(api, turn) == ["completed"] * 2)
    api.chat(session, "never mind", on_busy="interrupt")
    assert (payments(api, session), api.texts(session)) == (1, ["within", "never mind", "ok"])


def test_deleting_a_merged_turns_message_takes_its_text_out_of_the_steps(api):
    conversation, secret = ok(api.http.post("/v1/conversations", json={}))["id"], unique("secret")
    api.submit(conversation, "hold")
    turns = [api.submit(conversation, text, on_busy="merge") for text in (secret, "and more")]
    api.open_gate(conversation)
    assert api.wait(turns[0])["merged_into"] == turns[1]["id"]
    holding = "SELECT 1 FROM steps WHERE steps::text ~ %s"
    assert api.stack.sql(holding, [secret])
    items = f"/v1/conversations/{conversation}/items"
    (item,) = (item for item in ok(api.http.get(items))["data"] if secret in str(item))
    ok(api.http.delete(f"{items}/{item['id']}"))
    assert not api.stack.sql(holding, [secret])

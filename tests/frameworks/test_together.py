"""Records, questions, context and secrets, where they meet an edit, a pause, an approval, a fallback or a kill."""

import json
import threading
from pathlib import Path

import pytest

from tests.support.api import Api, ok, unique
from tests.support.model_server import ModelServer, calls, fail, hang, say

pytestmark = [pytest.mark.slow, pytest.mark.timeout(300)]

CARD = "4111111111111111"
TARGETS = {"langgraph": "langgraph", "pydantic-ai": "pydantic_ai_", "agent-framework": "agent_framework"}
ASK = calls(("ask", {"question": "Which day?"}, "call_ask"))


def pay(euros):
    return calls(("pay", {"euros": euros}, f"call_{euros}"))


@pytest.fixture(scope="module")
def server():
    with ModelServer() as running:
        yield running


@pytest.fixture(scope="module")
def shop(make_module_stack, server):
    tables = [f'[agents.plain]\nengine = "openai"\nmodel = "plain"\nbase_url = "{server.url}"']
    for engine, target in TARGETS.items():
        own = f'engine = "{engine}"\ntarget = "paying_agents:{target}"'
        own += '\nmake_context = "paying_agents:make_context"' * (engine == "agent-framework")
        tables += [
            f"[agents.{engine}]\n{own}",
            f'[agents.{engine}-failing]\n{own}\nmax_attempts = 1\nfallback = "plain"',
            f'[agents.{engine}-held]\n{own}\ntool_rules.pay.approval = "staff"',
            f"[agents.{engine}-safe]\n{own}\ntool_rules.ask.at_most_once = false",
        ]
    files = {"paying_agents.py": Path(__file__).with_name("paying_agents.py").read_text()}
    env = {"MODEL_URL": server.url, "TURNLANE_ENCRYPTION_KEYS": "k" * 40}
    return make_module_stack("\n".join(tables), files, env=env)


class Customer(Api):
    def __init__(self, stack, server, engine):
        super().__init__(stack)
        self.id, self.server, self.engine = unique(), server, engine
        server.requests.clear()

    def begin(self, text, *steps, kind=""):
        return self.say(text, *steps, agent=self.engine + kind, secrets={"bank": "own-token"})

    def say(self, text, *steps, **options):
        self.server.script(*steps)
        turn = self.run(self.id, text, **options)
        assert turn["status"] == "completed", turn["error"]
        return turn

    def paid(self):
        return (self.stack.folder / f"paid {self.id}").read_text().splitlines()

    def sent(self, first=0):
        return json.dumps([request.messages for request in self.server.requests[first:]])


@pytest.fixture(params=TARGETS)
def ana(request, shop, server):
    return Customer(shop, server, request.param)


@pytest.fixture
def own_model_fails(server, monkeypatch):
    """Once its script has run out. The fallback's model answers."""
    steps = {"own": fail(503), "plain": say("Sorry.")}
    monkeypatch.setattr(server, "default", lambda request: steps[request.body["model"]](request))


@pytest.mark.parametrize("kind", ["", "-safe"])
def test_an_edited_answer_reaches_the_model_with_what_the_first_one_led_to(ana, kind):
    ana.begin("Book.", ASK, kind=kind)
    first = ana.say("Friday", pay(2), say("Booked."))
    ana.say("Monday", pay(2), say("Moved."), replaces=first["id"])
    *_, answer = ana.server.requests[-2].messages
    assert answer["content"].endswith("Monday")
    assert ("Friday" in answer["content"]) == (ana.engine + kind == "langgraph")
    assert "Paid 2 with [secret]" in json.dumps(ana.server.requests[-2].messages)
    assert ana.paid() == ["2 own-token"]


def test_the_run_that_asked_is_told_of_an_approval_that_was_decided_meanwhile(ana):
    [approval] = ana.begin("Pay and book.", pay(500), ASK, kind="-held")["approvals"]
    ana.server.script(say("It is paid."))
    decision = {"approve": True, "arguments": {"euros": 5}}
    decided = ok(ana.http.post(f"/v1/approvals/{approval['id']}/decision", json=decision))
    ana.wait({"id": decided["decision_turn_id"]})
    ana.say("Friday", say("Booked."))
    assert "Paid 5 with [secret]" in ana.sent(-1)
    ana.say("Thanks.")
    assert (ana.sent(-1).count("Paid 5 with [secret]"), ana.paid()) == (1, ["5 own-token"])


def test_a_plain_fallback_is_not_sent_what_the_agent_has_redacted(ana, own_model_fails):
    ana.begin(f"My card is {CARD}.", say("Noted."), kind="-failing")
    for text in (f"Yes, {CARD}.", f"Again, {CARD}."):
        assert ana.say(text)["output_text"] == "Sorry."
    assert ("My card is [" in ana.sent(-1), CARD in ana.sent()) == (True, False)
    assert f"Yes, {CARD}." in ana.texts(ana.id)


@pytest.mark.parametrize("engine", ["langgraph", "pydantic-ai"])
@pytest.mark.parametrize("fails_at_once", [False, True])
def test_nor_a_result_that_it_has_redacted(shop, server, own_model_fails, engine, fails_at_once):
    ana = Customer(shop, server, engine)
    ana.begin("Pay.", pay(41), pay(41), *([] if fails_at_once else [say("Paid.")]), kind="-failing")
    assert ana.say("With which card?")["output_text"] == "Sorry."
    assert server.requests[-1].body["model"] == "plain"
    assert ("The card was [" in ana.sent(-1), CARD in ana.sent()) == (True, False)


def test_a_result_that_the_framework_only_words_otherwise_reaches_a_fallback_whole(
    shop, server, own_model_fails
):
    ana = Customer(shop, server, "pydantic-ai")
    ana.begin("Pay.", pay(7), say("Paid."), kind="-failing")
    ana.say("When?")
    assert (server.requests[-1].body["model"], "It takes a week." in ana.sent(-1)) == ("plain", True)


def test_what_the_customer_told_a_person_is_redacted_too(ana):
    ana.begin("Hello.")
    ana.patch(ana.id, paused=True)
    ana.say(f"My card is {CARD}.")
    ana.reply(ana.id, "Thank you.")
    ana.patch(ana.id, paused=False)
    for text in ("Are you there?", "Bye."):
        ana.say(text)
        assert (ana.sent(-1).count("My card is ["), CARD in ana.sent()) == (1, False)


def test_a_worker_that_is_killed_after_an_answer_pays_once_and_with_the_token(shop, server):
    waiting = []
    for engine in TARGETS:
        ana, came = Customer(shop, server, engine), threading.Event()
        ana.begin(f"Use {CARD}.", pay(1), ASK)
        server.script(pay(2), lambda request, came=came: (came.set(), hang()(request)))
        waiting.append((ana, ana.submit(ana.id, "Friday")))
        assert came.wait(60)
    shop.workers[-1].kill()
    server.requests.clear()
    shop.start_worker()
    for ana, turn in waiting:
        assert (ana.wait(turn)["status"], ana.paid()) == ("completed", ["1 own-token", "2 own-token"])
    assert (len(server.requests), CARD in ana.sent(), "own-token" in ana.sent()) == (3, False, False)

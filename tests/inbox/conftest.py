import pytest

from tests.support.api import Api, ok, path, unique
from tests.support.receiver import Receiver
from tests.support.waiting import wait_until


class Customer(Api):
    """One session in a scope of its own. What it is sent arrives at `receiver`."""

    def __init__(self, stack, http, receiver):
        super().__init__(stack, http)
        self.id, self.receiver, self.agent = unique(), receiver, "front"

    def send(self, text, **options):
        return self.submit(self.id, text, agent=self.agent, callback_url=self.receiver.url, **options)

    def say(self, text, **options):
        return self.wait(self.send(text, **options))

    def event(self, text, **body):
        return self.http.post(path(self.id, "/turns"), json={"event": text, **body}, params={"wait": 80})

    def switch(self, name, on=True):
        """`broken` fails its turns, `down` makes them wait for a retry, and `go` ends a hold."""
        file = self.stack.folder / f"{name} {self.id}"
        file.touch() if on else file.unlink()

    def hold(self, text):
        turn = self.send(f"{text}\nhold on")
        wait_until((self.stack.folder / f"holding {self.id}").exists)
        return turn

    def fail(self, text):
        self.switch("broken")
        turn = self.say(text)
        self.switch("broken", on=False)
        assert turn["status"] == "failed"
        return turn

    def pause(self):
        self.patch(self.id, paused=True)

    def resume(self, **more):
        """Returns once the session has no unfinished turn."""
        self.patch(self.id, paused=False, **more)
        self.settle()

    def settle(self):
        wait_until(lambda: not self.session(self.id)["busy"])

    def listed(self, what, **params):
        return ok(self.http.get(f"/v1/{what}", params=params))["data"]

    def inbox(self, **params):
        return self.listed("inbox", **params)

    def kinds(self):
        return [item["kind"] for item in self.inbox()]

    def change(self, item, **body):
        return self.http.patch(f"/v1/inbox/{item['id']}", json=body)

    def retry(self, turn):
        return self.http.post(f"/v1/turns/{turn['id']}/retry", params={"wait": 80})

    def decide(self, approval_id, approve=True, **body):
        return self.http.post(f"/v1/approvals/{approval_id}/decision", json={"approve": approve, **body})

    def history(self):
        said = (row["message"] for row in self.rows(self.id))
        return [each["content"] for each in said if each["role"] in ("user", "assistant") and each["content"]]

    def heard(self):
        """The replies that have reached the customer, once no callback is pending."""
        wait_until(lambda: not self.listed("deliveries", status="pending"))
        return [text for each in self.receiver.accepted(self.id) if (text := each.turn["output_text"])]

    def acts(self):
        file = self.stack.folder / f"acts {self.id}"
        return file.read_text().splitlines() if file.exists() else []

    def findings(self):
        return [each["code"] for each in ok(self.http.get(path(self.id, "/diagnosis")))["findings"]]


@pytest.fixture
def ana(common_stack):
    with common_stack.client(Turnlane_Scope=unique("customer")) as http, Receiver() as receiver:
        yield Customer(common_stack, http, receiver)


@pytest.fixture
def model(common_stack):
    return common_stack.stand_ins["inbox"].model

import base64
import json
import random

import pytest

from tests.support.api import Api, ok, path, unique
from tests.support.waiting import wait_until

LISTS = ("approvals", "calls", "deliveries", "tasks", "memory", "sessions")


def photo(size, seed=0):
    url = "data:image/png;base64," + base64.b64encode(random.Random(seed).randbytes(size)).decode()
    return [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}]}]


class Customer(Api):
    def __init__(self, stack, http, scope):
        super().__init__(stack, http)
        self.scope = scope

    def listed(self, what, **params):
        return ok(self.http.get(f"/v1/{what}", params=params))["data"]

    def use_everything(self, word, url, agent="trusted"):
        """In the session "s", which is left idle."""
        self.run("s", f"remember {word}", agent=agent, callback_url=url, metadata={"a": 2**70}, key=word)
        for verb in ("refund", "remind", "attach", "fail"):
            self.run("s", f"{verb} {word}")
        self.run("s", photo(20_000))
        self.run("s", word, replaces=self.run("s", f"oops {word}")["id"])
        self.run("s", f"delegate {word}")
        wait_until(lambda: any(text == f"Found: 0 before {word}" for text in self.texts("s")))
        wait_until(lambda: not self.listed("deliveries", status="pending"))

    def everything(self):
        """All that the API shows of the scope. Only inbox items' ids and memory's times are new after an import."""
        found = {name: sorted(self.listed(name), key=json.dumps) for name in LISTS}
        found["memory"] = [each | {"updated_at": None} for each in found["memory"]]
        for session in found["sessions"]:
            for part in ("messages", "turns", "schedules"):
                found[session["id"], part] = ok(self.http.get(path(session["id"], f"/{part}")))["data"]
            for turn in found[session["id"], "turns"]:
                found[turn["id"]] = self.listed(f"turns/{turn['id']}/steps")
                found |= {
                    file["id"]: self.http.get(f"/v1/files/{file['id']}").content
                    for file in turn["attachments"]
                }
        return found | {"inbox": [item | {"id": None} for item in self.listed("inbox")]}

    def export(self, **params):
        answer = self.http.get("/v1/export/lines", params=params)
        assert answer.status_code == 200, answer.text
        return answer.content

    def import_(self, lines, **params):
        return ok(self.http.post("/v1/import/lines", content=lines, params=params))["data"]

    def erase(self):
        ok(self.http.delete("/v1/scope"))

    def refunds(self, order):
        ledger = self.stack.folder / "refunds.txt"
        return ledger.read_text().splitlines().count(order) if ledger.exists() else 0

    def tables_with(self, text):
        names = self.stack.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'turnlane'")
        has = "SELECT 1 FROM {} t WHERE strpos(t::text, %s) > 0 OR strpos(t::text, %s) > 0 LIMIT 1"
        return {name for (name,) in names if self.stack.sql(has.format(name), [text, text.encode().hex()])}


@pytest.fixture
def ana(common_stack):
    with common_stack.client(Turnlane_Scope=(scope := unique("customer"))) as http:
        yield Customer(common_stack, http, scope)


@pytest.fixture
def receiver(common_stack):
    return common_stack.stand_ins["trust"].receiver

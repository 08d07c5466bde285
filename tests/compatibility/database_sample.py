"""Stores a little of everything, and saves the database with what the API said of it.

Run it once for each release that changes the tables: python -m tests.compatibility.database_sample
"""

import gzip
import json
import subprocess
from importlib.metadata import version
from pathlib import Path

from tests.compatibility.shop import CONFIG, FILES
from tests.support.api import Api, ok, path
from tests.support.receiver import ALLOW_LOOPBACK, Receiver
from tests.support.stack import Stack
from tests.support.waiting import wait_until

SAMPLES = Path(__file__).with_name("databases")
ENV = {"TURNLANE_SIGNING_KEYS": "sample", "TURNLANE_RETENTION_DAYS": 36_500, **ALLOW_LOOPBACK}
SCOPE = "shop"


def store_a_little_of_everything(api, receiver):
    http = api.http
    api.chat(
        "李明", "我叫李明", agent="rules", key="first", metadata={"channel": "web"}, callback_url=receiver.url
    )
    api.patch("李明", metadata={"plan": "gold"}, instructions="Be brief.")
    api.chat("a/b", "one")
    failed = api.run("a/b", "raise no")
    api.append("a/b", "A person.", wait=60)
    ok(http.post(path("a/b", "/fork"), json={"id": "fork"}))
    response = ok(
        http.post("/v1/responses", json={"model": "scripted", "input": "hi", "instructions": "Be kind."})
    )
    replay = ok(http.post("/v1/replays", json={"agent": "rules", "sessions": {"agent": "rules"}}))
    wait_until(lambda: ok(http.get(f"/v1/replays/{replay['id']}"))["status"] == "completed")
    [delivery] = wait_until(lambda: [d for d in ok(http.get("/v1/deliveries"))["data"] if d["finished_at"]])

    ok(http.put("/v1/rollouts/rules-en", json={"to": "rules", "percent": 100}))
    first = api.run("edited", "My name is Ana", agent="rules-en")
    api.run("edited", "My name is Anna", replaces=first["id"])
    asked = api.run("refund", "A7", agent="shop")
    ok(http.put(f"/v1/turns/{asked['id']}/feedback", json={"rating": "up", "comment": "Quick."}))
    wait_until(lambda: ok(http.get("/v1/sessions?q=colleague"))["data"])
    api.run("handed over", "Where is it?", agent="desk")
    wait_until(lambda: api.session("handed over")["paused"])

    sessions = ("李明", "a/b", "fork", "edited", "refund", "handed over")
    urls = [path(session, rest) for session in sessions for rest in ("", "/messages", "/turns")]
    urls += [path("refund", "/schedules"), f"/v1/turns/{asked['id']}/steps", "/v1/approvals", "/v1/memory"]
    urls += [
        "/v1/rollouts/rules-en",
        "/v1/sessions?q=colleague",
        "/v1/tasks",
        "/v1/calls",
        "/v1/inbox?kind=handover",
    ]
    urls += [
        f"/v1/turns/{failed['id']}",
        f"/v1/deliveries/{delivery['id']}",
        f"/v1/responses/{response['id']}",
    ]
    urls += [f"/v1/replays/{replay['id']}", f"/v1/replays/{replay['id']}/results"]
    return {url: ok(http.get(url)) for url in urls}


def main():
    with Receiver() as receiver, Stack(CONFIG, FILES, env=ENV) as stack:
        key = stack.new_key("sample")
        with stack.client(key, Turnlane_Scope=SCOPE) as http:
            api = Api(stack, http)
            answers = store_a_little_of_everything(api, receiver)
            export = http.get("/v1/export").raise_for_status().text
            whole = http.get("/v1/export/lines").raise_for_status().text
            unfinished = [api.start("unfinished", "hang@1")["id"], api.submit("unfinished", "queued")["id"]]
        stack.workers[0].kill()
        dump = [stack.postgres.server.programs / "pg_dump", "--inserts", "--no-owner", stack.database_url]
        lines = subprocess.run(dump, check=True, capture_output=True, encoding="utf-8").stdout.splitlines()

    # Backslash lines are psql's own commands, and older servers do not know transaction_timeout.
    sql = "\n".join(line for line in lines if not line.startswith(("\\", "SET transaction_timeout")))
    sample = {
        "key": key,
        "answers": answers,
        "unfinished": unfinished,
        "export": export,
        "whole": whole,
        "sql": sql,
    }
    with gzip.open(SAMPLES / f"{version('turnlane')}.json.gz", "xt", encoding="utf-8") as file:
        json.dump(sample, file)


if __name__ == "__main__":
    main()

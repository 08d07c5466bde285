"""Short ways to drive a stack over plain HTTP, and to run the scripted agent on it."""

import json
import secrets
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from tests.support.waiting import wait_until

FILES = {"scripted_agent.py": Path(__file__).with_name("scripted_agent.py").read_text()}
ASKING_FILES = {"asking_graph.py": Path(__file__).with_name("asking_graph.py").read_text()}
ASKING = '[agents.asking]\nengine = "langgraph"\ntarget = "asking_graph:graph"\n'


def scripted(name="scripted", **settings):
    """A table of turnlane.toml for the scripted agent."""
    lines = [f"{key} = {json.dumps(value)}" for key, value in settings.items()]
    return "\n".join([f"[agents.{name}]", 'engine = "python"', 'target = "scripted_agent:reply"', *lines, ""])


def config(*tables, **settings):
    return "\n".join(['default_agent = "scripted"', scripted(**settings), *tables])


def unique(prefix="session"):
    return f"{prefix}-{secrets.token_hex(6)}"


def path(session, rest=""):
    return f"/v1/sessions/{quote(session, safe='')}{rest}"


def ok(response, *statuses):
    assert response.status_code in (statuses or (200, 201, 202)), response.text
    return response.json()


def error_of(response, status):
    return ok(response, status)["error"]


class Event(NamedTuple):
    id: str
    kind: str
    data: dict


def read_events(lines):
    fields = {}
    for line in lines:
        if line and not line.startswith(":"):
            name, _, value = line.partition(": ")
            fields[name] = value
        elif not line and fields:
            yield Event(fields.get("id"), fields["event"], json.loads(fields["data"]))
            fields = {}


def shown(events):
    """The text that a client would be showing after these events."""
    text = ""
    for event in events:
        text = "" if event.kind == "reset" else text + (event.data["text"] if event.kind == "delta" else "")
    return text


class Api:
    def __init__(self, stack, http=None):
        self.stack = stack
        self.http = http or stack.http

    def post(self, session, text, key=None, wait=None, **body):
        headers = {"Idempotency-Key": key} if key else {}
        params = {"wait": wait} if wait else {}
        return self.http.post(
            path(session, "/turns"), json={"input": text, **body}, headers=headers, params=params
        )

    def submit(self, session, text, **options):
        return ok(self.post(session, text, **options), 202)

    def run(self, session, text, **options):
        return ok(self.post(session, text, wait=80, **options), 200)

    def chat(self, session, text, **options):
        turn = self.run(session, text, **options)
        assert turn["status"] == "completed", turn
        return turn["output_text"]

    def append(self, session, text, role="assistant", **params):
        body = {"messages": [{"role": role, "content": text}]}
        return ok(self.http.post(path(session, "/messages"), json=body, params=params))

    def reply(self, session, text, **body):
        """A person's reply, once it is stored."""
        body |= {"messages": [{"role": "assistant", "content": text}], "as_reply": True}
        return ok(self.http.post(path(session, "/messages"), json=body, params={"wait": 80}), 200)

    def get(self, turn):
        return ok(self.http.get(f"/v1/turns/{turn['id']}"))

    def wait(self, turn):
        ended = ok(self.http.get(f"/v1/turns/{turn['id']}", params={"wait": 80}))
        assert ended["finished_at"], ended
        return ended

    def until(self, turn, **fields):
        return wait_until(
            lambda: (now := self.get(turn)) and fields.items() <= now.items() and now, what=fields
        )

    def start(self, session, text, **options):
        """Submit, and wait until the engine is running."""
        turn = self.submit(session, text, **options)
        wait_until(lambda: self.runs(turn))
        return turn

    def cancel(self, turn):
        return ok(self.http.post(f"/v1/turns/{turn['id']}/cancel"))

    def session(self, session):
        return ok(self.http.get(path(session)))

    def patch(self, session, **changes):
        return ok(self.http.patch(path(session), json=changes))

    def rows(self, session):
        return ok(self.http.get(path(session, "/messages"), params={"limit": 1000}))["data"]

    def texts(self, session):
        return [row["message"]["content"] for row in self.rows(session)]

    def status(self):
        return ok(self.http.get("/v1/status"))

    @contextmanager
    def events(self, turn, after=None):
        headers = {"Last-Event-ID": after} if after else {}
        with self.http.stream("GET", f"/v1/turns/{turn['id']}/events", headers=headers) as response:
            assert response.status_code == 200, response.read()
            yield read_events(response.iter_lines())

    def open_gate(self, name):
        (self.stack.folder / name).touch()

    def runs(self, turn):
        """The pid of each process that has run the turn's engine."""
        log = self.stack.folder / "runs.log"
        lines = log.read_text().splitlines() if log.exists() else []
        return [int(line.split()[1]) for line in lines if line.startswith(turn["id"])]

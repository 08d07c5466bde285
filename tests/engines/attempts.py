"""Runs single attempts through `AgentRunner`, as a worker would."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from turnlane.config.agents import AGENT_TYPES, Config
from turnlane.core.errors import EngineError
from turnlane.engines.run import AgentRunner
from turnlane.runtime.attempt import AttemptHooks, AttemptInput
from turnlane.runtime.events import Text


def user(text):
    return {"role": "user", "content": text}


def assistant(text):
    return {"role": "assistant", "content": text}


def system(text):
    return {"role": "system", "content": text}


def calling(*call_ids, name="look", arguments="{}"):
    function = {"name": name, "arguments": arguments}
    made = [{"id": call_id, "type": "function", "function": function} for call_id in call_ids]
    return {"role": "assistant", "content": None, "tool_calls": made}


def result(call_id, text="ok"):
    return {"role": "tool", "tool_call_id": call_id, "content": text}


def exchanges(count):
    return [message for n in range(count) for message in (user(f"q{n}"), assistant(f"a{n}"))]


class Recorder(AttemptHooks):
    def __init__(self):
        super().__init__()
        # `saved` has the transcript as it was at the end of each step.
        self.pieces, self.saved, self.waits, self.steps, self.progress = [], [], 0, {}, []

        self.draft = []

    @property
    def models(self):
        return [step for step in self.steps.values() if step.kind == "model"]

    @property
    def effects(self):
        """What the steps have committed."""
        return {key: made for step in self.steps.values() for key, made in (step.effects or {}).items()}

    def tokens(self, name="total_tokens"):
        return sum(step.usage[name] for step in self.models if step.usage)

    def left(self):
        """The fields that a later attempt would be given."""
        steps = [step for step in self.steps.values() if step.key]
        return {"progress": self.progress, "steps": steps, "draft": json.loads(json.dumps(self.draft))}

    def keep_draft(self, kept, entries):
        self.draft[kept:] = entries

    def emit(self, event):
        self.pieces = [*self.pieces, event.text] if isinstance(event, Text) else []

    def note(self, step):
        self.steps[step.id] = step

    def save(self, step, progress):
        self.steps[step.id], self.progress = step, progress
        if step.status in ("completed", "failed"):
            self.saved.append(progress)

    def before_request(self):
        self.waits += 1


class Subject:
    """An agent under test. Functions and objects may stand wherever the agents file names one."""

    def __init__(self, engine, others=None, **settings):
        functions = {}

        def named(value):
            if not isinstance(value, str | int | float | dict | list | None):
                functions[f"function:{id(value)}"] = value
                return f"function:{id(value)}"
            if isinstance(value, dict):
                return {key: named(item) for key, item in value.items()}
            return [named(item) for item in value] if isinstance(value, list) else value

        tables = named({"subject": {"engine": engine, **settings}, **(others or {})})
        agents = {name: AGENT_TYPES[table["engine"]].model_validate(table) for name, table in tables.items()}
        self.runner = AgentRunner(Config(agents, "subject"), functions)

    def run(self, new="hi", hooks=None, **fields):
        ids = {"id": "turn_2", "root_id": "turn_1", "session_id": "s", "tenant": "acme", "scope": "bot"}
        new = [user(new)] if isinstance(new, str) else new
        attempt = AttemptInput(**{**ids, "attempt": 1, "input": new, "history": [], "state": {}, **fields})
        if isinstance(hooks, Recorder):
            hooks.draft = list(attempt.draft)
        return self.runner.run("subject", attempt, hooks or AttemptHooks())

    def error(self, *args, **fields):
        with pytest.raises(EngineError) as raised:
            self.run(*args, **fields)
        return raised.value

    def cancelled_after(self, wait):
        """Start an attempt, cancel it once `wait()` returns, and check that it ends."""
        hooks = Recorder()
        with ThreadPoolExecutor() as pool:
            ending = pool.submit(self.error, hooks=hooks)
            try:
                wait()
            finally:
                hooks.cancel()
            assert ending.result(timeout=30).code == "cancelled"
        return hooks


def python(function, **settings):
    return Subject("python", target=function, **settings)


def model(server, engine="openai", **settings):
    return Subject(engine, **{"model": "m", "base_url": server.url, **settings})

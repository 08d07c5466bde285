"""Conversations and requests that the replay tests share."""

import json
import secrets

from tests.support.waiting import wait_until


def unique(name):
    return f"{name}-{secrets.token_hex(3)}"


def conversation(name, *texts):
    """The texts are by turns the user's and the assistant's."""
    return {
        "id": name,
        "messages": [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(texts)],
    }


def asking(name, *inputs):
    return conversation(name, *(text for said in inputs for text in (said, f"re {said}")))


def jsonl(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def lines(text):
    return [json.loads(line) for line in text.split("\n") if line]


def start(http, *conversations, **settings):
    answer = http.post("/v1/replays", json={"agent": "counting", "conversations": conversations, **settings})
    assert answer.status_code == 201, answer.text
    return f"/v1/replays/{answer.json()['id']}"


def ended(http, path):
    return wait_until(lambda: (replay := http.get(path).json())["finished_at"] and replay)


def results(http, path):
    return http.get(f"{path}/results", params={"limit": 1000}).json()["data"]


def replayed(http, *conversations, **settings):
    path = start(http, *conversations, **settings)
    ended(http, path)
    return results(http, path)

"""Wake-ups: Celery tasks that say "look at this session". They carry an id, and may be lost or doubled.

They are written in Celery's message protocol (version 2) and pushed as its Redis transport would push
them. That lets a burst share one round trip, and keeps Celery's producer, which can block, off the request.
"""

import base64
import json
import random

from turnlane.bus.connection import Command

TASK = "turnlane.wake_up"
# A queue that nobody consumes must not grow for ever. The sweep finds whatever is cut off.
_MAX_QUEUED = 1000
_TRIM_CHANCE = 0.05
_WORKER_QUEUE_SECONDS = 60

_ENVELOPE = json.dumps(
    {
        "body": "%(body)s",
        "content-encoding": "utf-8",
        "content-type": "application/json",
        "headers": {"lang": "py", "task": TASK, "id": "%(id)s", "argsrepr": "", "kwargsrepr": ""},
        "properties": {
            "body_encoding": "base64",
            "delivery_info": {"exchange": "", "routing_key": "%(queue)s"},
            "delivery_tag": "%(id)s",
        },
    },
    separators=(",", ":"),
)


def shard_queue(shard: int) -> str:
    return f"turnlane.shard.{shard}"


def worker_queue(worker: str) -> str:
    return f"turnlane.worker.{worker}"


def wake_session(shard: int, session_pk: int) -> list[Command]:
    queue = shard_queue(shard)
    push: Command = ("LPUSH", queue, _message(queue, session_pk))
    return [push, ("LTRIM", queue, 0, _MAX_QUEUED - 1)] if random.random() < _TRIM_CHANCE else [push]


def wake_slots(worker: str, count: int) -> list[Command]:
    """Has idle slots of one worker look for overdue sessions."""
    queue = worker_queue(worker)
    return [
        ("LPUSH", queue, *(_message(queue, None) for _ in range(count))),
        ("LTRIM", queue, 0, _MAX_QUEUED - 1),
        ("EXPIRE", queue, _WORKER_QUEUE_SECONDS),
    ]


def _message(queue: str, session_pk: int | None) -> str:
    body = base64.b64encode(f"[[{session_pk or 'null'}],{{}},{{}}]".encode()).decode()
    return _ENVELOPE % {"body": body, "id": f"{random.getrandbits(96):x}", "queue": queue}

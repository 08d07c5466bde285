"""Every use of a part of Celery or kombu that their guides do not document, each with its reason.

These parts work alike in 5.0, 5.3, 5.5 and 5.7, so pyproject.toml excludes only the next major release.
"""
# mypy: disable-error-code="attr-defined, no-untyped-call"

from collections.abc import Callable
from typing import Any

from celery import Celery
from celery.concurrency.base import BasePool, apply_target
from kombu import Connection, Producer
from kombu.transport import virtual


class InlinePool(BasePool):  # type: ignore[misc]
    """Runs a task on the consumer's thread.

    Celery's `solo` pool does so too, but it makes `AsyncResult.get()` raise in the whole process, so an agent
    could not wait for a task of its own. It would also call the agents' `worker_process_init` handlers.
    """

    task_join_will_block = False
    on_apply = staticmethod(apply_target)


def reply_without_a_pool(app: Celery) -> None:
    """Answer `celery inspect` without a connection pool.

    kombu has one limit for all pools, so opening one would resize those of the agents' apps. No setting avoids it.
    """
    app.control.mailbox.producer_pool = None


def producer_to(push: Callable[[str, Any], None]) -> Producer:
    """A producer that passes each queue's name and finished message to `push`, and opens no connection.

    A wake-up can then share the outbox's round trip. On kombu's Redis transport it takes one of its own, and
    about 0.1 ms more CPU, or over 0.3 ms more with `send_task`.
    """

    class Transport(virtual.Transport):
        class Channel(virtual.Channel):
            def _put(self, queue: str, message: Any, **_: Any) -> None:
                push(queue, message)

    return Producer(Connection(transport=Transport).channel())

"""Customers who go on talking through the whole upgrade, to every web process in service."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx2

from tests.support.api import ok, path
from tests.support.waiting import wait_until
from tests.upgrade.rollout import Stage

_CUSTOMERS = 8
_TYPING_SECONDS = 0.4


class _Customer:
    def __init__(self, site, session, callback_url):
        self.site = site
        self.session = session
        self.callback_url = callback_url
        self.turns = []

    def talk(self, stop):
        for number in itertools.count():
            # Each message is sent twice with one key, and so to both releases while they are mixed.
            first, again = (self._submit(number, web) for web in (number, number + 1))
            assert first["id"] == again["id"]
            self.turns.append(first)
            if stop.wait(_TYPING_SECONDS):
                return

    def _submit(self, number, web):
        while True:
            urls = self.site.rollout.urls
            url = urls[web % len(urls)]
            try:
                answer = self.site.connect(url=url).post(
                    self.session, f"message {number}", key=str(number), callback_url=self.callback_url
                )
                return ok(answer)
            except httpx2.TransportError:
                # Only a process that has been taken out of service may fail a request.
                if url in self.site.rollout.urls:
                    raise


def _every(http, listing):
    items, page = [], {"has_more": True, "last_id": None}
    while page["has_more"]:
        page = ok(http.get(listing, params={"after": page["last_id"]} if page["last_id"] else {}))
        items += page["data"]
    return items


def no_message_is_lost_doubled_or_reordered(site):
    def wait_for_a_reply_to_everyone():
        counts = [len(customer.turns) for customer in customers]
        for customer, count, task in zip(customers, counts, talking, strict=True):
            # Raises the failure of a customer who has stopped.
            wait_until(lambda: task.result() if task.done() else len(customer.turns) > count + 1)  # noqa: B023
        for customer in customers:
            site.api.wait(customer.turns[-1])

    yield Stage.BEFORE_CRASH
    receiver, stop = site.receiver(), threading.Event()
    customers = [_Customer(site, f"customer-{number}", receiver.url) for number in range(_CUSTOMERS)]
    pool = site.cleanup.enter_context(ThreadPoolExecutor(_CUSTOMERS))
    site.cleanup.callback(stop.set)
    talking = [pool.submit(customer.talk, stop) for customer in customers]
    wait_for_a_reply_to_everyone()
    for stage in (Stage.BEFORE_MIGRATE, Stage.MIGRATED, Stage.MIXED, Stage.NEW):
        yield stage
        wait_for_a_reply_to_everyone()
    stop.set()

    api = site.api
    for customer, task in zip(customers, talking, strict=True):
        task.result()
        api.wait(customer.turns[-1])
        sent, session = [turn["id"] for turn in customer.turns], customer.session
        assert [turn["id"] for turn in _every(api.http, path(session, "/turns"))] == sent
        assert [row["message"]["content"] for row in _every(api.http, path(session, "/messages"))] == [
            text for n in range(len(sent)) for text in (f"message {n}", f"{2 * n}: message {n}")
        ]
        assert api.session(session)["state"] == {"turns": len(sent)}
        wait_until(lambda: len(receiver.accepted(session)) >= len(sent))  # noqa: B023
        assert [callback.turn["id"] for callback in receiver.accepted(session)] == sent

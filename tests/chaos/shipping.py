"""Customers of a framework's agent, who send photos and get receipts. Each order starts a task."""

import itertools
import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.chaos.persistence import ended, send
from tests.chaos.shipping_agents import checksum
from tests.support.api import ok
from tests.support.messaging import inline, photo

CONFIG = """
[agents.clerk]
engine = "langgraph"
target = "shipping_agents:clerk"
delegates = ["packer"]

[agents.packer]
engine = "python"
target = "shipping_agents:packer"
tools = ["shipping_agents:pack"]
"""
FILES = {"shipping_agents.py": Path(__file__).with_name("shipping_agents.py").read_text(), "shipping.txt": ""}
CUSTOMERS = 3
_UNKNOWN = "outcome is unknown"


def converse(http, session, chance):
    """Returns each order with the checksum of its photo."""
    orders = {}
    for number in range(chance.randint(1, 5)):
        order = f"order-{session}-{number}"
        content = [{"type": "text", "text": order}, *([inline(photo(9000))] if chance.random() < 0.4 else [])]
        body = {"input": [{"role": "user", "content": content}], "agent": "clerk"}
        ended(http, ok(send(http, "POST", f"/v1/sessions/{session}/turns", order, json=body)))
        orders[order] = checksum(content)
    return orders


def check(http, session, orders, ledger):
    """Returns counts of what happened."""
    turns = ok(send(http, "GET", f"/v1/sessions/{session}/turns"))["data"]
    assert {turn["status"] for turn in turns} == {"completed"}, [turn["error"] for turn in turns]
    asked = [turn for turn in turns if turn["trigger"] == "message"]
    seen = [f"{order}:{image}" for order, image in orders.items()]
    assert [turn["output_text"] for turn in asked] == [" ".join(seen[: n + 1]) for n in range(len(seen))], (
        asked
    )
    told = [turn["task"]["output_text"] for turn in turns if turn["trigger"] == "task"]
    for order, turn in zip(orders, asked, strict=True):
        shipped, _task_id = (each["content"] for each in turn["output"] if each["role"] == "tool")
        assert max(ledger["ship", order], ledger["pack", order]) <= 1, order
        if _UNKNOWN not in shipped:
            [receipt] = turn["attachments"]
            assert (ledger["ship", order], send(http, "GET", f"/v1/files/{receipt['id']}").text) == (1, order)
        results = [text for text in told if text.startswith(f"{order} ")]
        assert ledger["pack", order] == 1 or f"{order} packed" not in results, order
        assert len(results) == 1, (order, told)
    with_photo = sum(image != checksum([]) for image in orders.values())
    return {
        "turns": len(turns) + len(told),
        "sessions": 1,
        "framework_turns": len(turns),
        "tasks": len(told),
        "files": with_photo + sum(len(turn["attachments"]) for turn in asked),
    }


class Shipping:
    def __init__(self, stack, seed):
        self._stack, self._seed = stack, seed
        self._numbers, self._orders = itertools.count(), {}

    def talk(self, goes_on):
        def customer(_):
            while goes_on():
                session = f"shop{next(self._numbers)}"
                chance = random.Random(f"{self._seed} {session}")
                self._orders[session] = converse(self._stack.http, session, chance)

        with ThreadPoolExecutor(CUSTOMERS) as customers:
            list(customers.map(customer, range(CUSTOMERS)))

    def check(self, report):
        lines = (self._stack.folder / "shipping.txt").read_text().splitlines()
        ledger = Counter(tuple(line.split()) for line in lines)
        for session, orders in self._orders.items():
            try:
                report.counts.update(check(self._stack.http, session, orders, ledger))
            except (AssertionError, ValueError) as error:
                report.problems.append(("framework, file or task", f"{session}: {error!r:.3000}"))

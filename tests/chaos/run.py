"""Load on real processes while they are killed, frozen and replaced; then the checks."""

import asyncio
import itertools
import random
import threading
import time
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from tests.chaos import decisions, shipping
from tests.chaos.channels import FILES as CHANNEL_FILES
from tests.chaos.channels import Channels
from tests.chaos.checker import check_callbacks, check_session, check_tools
from tests.chaos.clients import PATIENCE_SECONDS, Client, Record
from tests.chaos.faults import SHORT_LEASE, Faults, kinds, port_of
from tests.chaos.persistence import listed, wait_until_idle
from tests.chaos.standby import Pair
from tests.support.api import ok
from tests.support.receiver import ALLOW_LOOPBACK, Receiver, answer, drop
from tests.support.stack import Stack
from tests.support.waiting import wait_until
from turnlane.config.settings import Settings

CONFIG = """
default_agent = "chaos"

[agents.chaos]
engine = "python"
target = "chaos_agent:reply"
tools = ["chaos_agent:pay", "chaos_agent:wire"]
tool_rules.pay.at_most_once = false
"""
FILES = {
    "chaos_agent.py": Path(__file__).with_name("chaos_agent.py").read_text(),
    "desk.py": decisions.AGENT,
    "refunds.txt": "",
    **shipping.FILES,
    **CHANNEL_FILES,
}
CLIENTS = 48


@dataclass
class Report:
    counts: Counter = field(default_factory=Counter)
    faults: Counter = field(default_factory=Counter)
    problems: list = field(default_factory=list)
    unknown_calls: int = 0
    longest_wait: float = 0


def run_chaos(turns, faults, seed, sabotage=None, progress=lambda _: None, redis_outage=4, defaults=False):
    """Runs until both `turns` and `faults` are reached. `sabotage` is SQL to run before the start.

    Without `defaults`, the lease is short and messages are signed.
    """
    lease = Settings.model_fields["lease_seconds"].default if defaults else SHORT_LEASE
    env = {} if defaults else {"TURNLANE_LEASE_SECONDS": lease, "TURNLANE_SIGNING_KEYS": "chaos"}
    with ExitStack() as running:
        receiver, pair = running.enter_context(Receiver()), running.enter_context(Pair())
        channels = running.enter_context(Channels(seed))
        env |= {"TURNLANE_DATABASE_URL": pair.url, **ALLOW_LOOPBACK, **channels.env}
        config = CONFIG + decisions.CONFIG + shipping.CONFIG + channels.config
        stack = channels.stack = running.enter_context(
            Stack(config, FILES, env=env, workers=2, concurrency=32, postgres=pair.primary)
        )
        receiver.default = _fail_a_third(random.Random(seed))
        stack.start_web()
        if sabotage:
            stack.sql(sabotage)
        breaker = Faults(stack, pair, random.Random(f"{seed} victims"), redis_outage, lease)
        loads = [decisions.Desk(stack, seed), shipping.Shipping(stack, seed), channels]
        return asyncio.run(_Run(stack, receiver, breaker, turns, faults, seed, progress).run(loads))


def _fail_a_third(chance):
    """But no callback more than twice, or a long run would wait out hours of backoff."""
    failures = Counter()

    def step(callback):
        fails = failures[callback.id] < 2 and chance.random() < 0.365
        failures[callback.id] += fails
        (chance.choice([answer(500), drop()]) if fails else answer())(callback)

    return step


class _Run:
    def __init__(self, stack, receiver, breaker, turns, faults, seed, progress):
        self.breaker = breaker
        self.stack, self.receiver, self.progress = stack, receiver, progress
        self.turns, self.faults, self.seed = turns, faults, seed
        self.records = []
        self.report = Report()
        self.tenant_key = stack.new_key("tenant")
        # The same session ids are used by each of these.
        owners = {
            "default": {"Authorization": f"Bearer {stack.key}"},
            "scoped": {"Authorization": f"Bearer {stack.key}", "Turnlane-Scope": "scoped"},
            "tenant": {"Authorization": f"Bearer {self.tenant_key}"},
        }
        self.sessions = (
            (f"s{n}", owner, headers) for n in itertools.count() for owner, headers in owners.items()
        )

    def sent(self):
        return sum(len(record.sent) for record in self.records)

    async def run(self, loads):
        """`loads` go on beside the clients, each with its own check."""
        ports = [port_of(web) for web in self.stack.webs]
        breaking = asyncio.create_task(asyncio.to_thread(self.break_things))
        talking = threading.Event()
        talking.set()
        beside = asyncio.gather(*(asyncio.to_thread(load.talk, talking.is_set) for load in loads))
        try:
            await asyncio.gather(*(self.talk(ports, number, breaking) for number in range(CLIENTS)))
        finally:
            talking.clear()
        await breaking
        await beside

        await asyncio.to_thread(self.settle_unknown_calls)
        checker = Client(ports, random.Random(self.seed))
        for record in self.records:
            self.report.problems += [problem async for problem in check_session(checker, record)]
        checker.close()
        self.report.problems += check_callbacks(self.receiver, self.records)
        ledger = (self.stack.folder / "ledger.txt").read_text()
        self.report.problems += check_tools(ledger)
        is_signed = "TURNLANE_SIGNING_KEYS" in self.stack.env
        if is_signed and (verified := self.stack.cli("verify", timeout=600)).returncode:
            self.report.problems.append(("signatures", verified.stdout[:500]))

        ended = [turn for record in self.records for turn in record.ended]
        self.report.counts.update(
            turns=len(ended),
            sessions=len(self.records),
            cancelled=sum(turn["status"] == "cancelled" for turn in ended),
            run_again=sum(turn["attempts"] > 1 for turn in ended),
            taken_over=self.stack.sql("SELECT count(*) FROM turnlane.turns WHERE crashes > 0")[0][0],
            tool_calls=sum(not line.startswith("saved") for line in ledger.splitlines()),
            streamed=sum(len(record.streamed) for record in self.records),
            callbacks=len(self.receiver.accepted()),
            callback_requests=len(self.receiver.requests),
        )
        for load in loads:
            load.check(self.report)
        return self.report

    def settle_unknown_calls(self):
        """Each call that was cut off must be in the inbox. A task waits until staff have resolved its own."""
        stack, cut_off = (
            self.stack,
            "steps WHERE unknown_at IS NOT NULL AND status IN ('running', 'interrupted')",
        )
        wait_until(lambda: not stack.sql("SELECT 1 FROM sessions WHERE ready_at IS NOT NULL"), 600, 0.5)
        with stack.client(self.tenant_key) as other:
            items = [
                item
                for http in (stack.http, other)
                for item in listed(http, "/v1/inbox", kind="unknown_call")
            ]
        unseen = {call for (call,) in stack.sql(f"SELECT id FROM {cut_off}")} - {
            item["call_id"] for item in items
        }
        self.report.problems += [("an unknown call is in no inbox", call) for call in unseen]
        self.report.unknown_calls = len(items)
        for item in items:
            if item["agent"] == "packer":
                ok(stack.http.post(f"/v1/calls/{item['call_id']}/resolution", json={"happened": True}))
        wait_until_idle(stack)

    async def talk(self, ports, number, breaking):
        chance = random.Random(f"{self.seed} client {number}")
        client = Client(ports, chance)
        while not breaking.done() or (not breaking.exception() and self.sent() < self.turns):
            session, owner, headers = next(self.sessions)
            callback_url = f"{self.receiver.url}/{owner}/{session}" if chance.random() < 0.15 else None
            self.records.append(record := Record(headers, owner, session, callback_url))
            try:
                await client.converse(record, chance.randint(2, 6 if callback_url else 30))
            except TimeoutError as error:
                error.add_note(self.describe_stall(record, breaking))
                raise
            self.report.longest_wait = max(self.report.longest_wait, record.longest_wait)
        client.close()

    def describe_stall(self, record, breaking):
        """The servers' data and logs are removed when the run ends."""
        workers = [worker for worker in self.stack.workers if worker.alive]
        return "\n".join(
            [
                f"{time.strftime('%X')}: {record.sent[-1]} stalled. Last accepted: {record.accepted[-1:]}",
                f"Faults: {breaking!r}. Live workers: {len(workers)}.",
                *(worker.log()[-3000:] for worker in workers),
            ]
        )

    def break_things(self):
        chance = random.Random(f"{self.seed} faults")
        shuffled = itertools.chain.from_iterable(
            chance.sample(kinds(), len(kinds())) for _ in itertools.count()
        )
        for number, kind in enumerate(itertools.islice(shuffled, self.faults), 1):
            # Faults are spread over the turns, and each finds the installation at work again.
            due = max(self.turns * number // (self.faults + 1), self.sent() + 2 * CLIENTS)
            wait_until(lambda due=due: self.sent() >= due, PATIENCE_SECONDS)
            self.progress(f"{time.strftime('%X')} turn {self.sent()}, fault {number}: {kind}")
            getattr(self.breaker, kind)()
            self.report.faults[kind] += 1

"""Channels through copies, 429s, timeouts and kills: python -m tests.chaos.messaging --messages 10000"""

import random
import re
import sys
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import click
import httpx2

from tests.chaos.faults import LEASE_SECONDS, Faults
from tests.support.api import ok
from tests.support.messaging import QUICK, photo
from tests.support.platforms.slack import Slack
from tests.support.platforms.telegram import Telegram
from tests.support.platforms.whatsapp import WhatsApp
from tests.support.stack import Stack
from tests.support.waiting import wait_until

KILLS = ("kill_worker", "kill_web", "freeze_worker", "kill_worker", "kill_web", "replace_worker")
# Of a thousand sends.
SEND_FAULTS = {None: 950, "429": 25, "503": 10, "drop": 5, "502": 5, "hang": 5}
AGENT = '''
def reply(turn):
    """Each part of a reply begins with the turn's id and its own number."""
    count = 2 if "long" in turn.text else 1
    return "\\n\\n".join(f"{turn.id[5:]}/{part} {'word ' * 500 * (count - 1)}" for part in range(count))
'''
_NOT_SENT = ("worker_lost", "rate_limited", "unavailable")
_PER_PERSON = 25
_CLIENTS = 12


def run_messaging_chaos(messages, kills, seed, sabotage=None):
    """Returns the counts of what happened, and the problems."""
    chance, counts = random.Random(seed), Counter()
    with Telegram() as telegram, WhatsApp() as whatsapp, Slack() as slack:
        platforms = [telegram, whatsapp, slack]

        def fault(_conversation):
            [chosen] = chance.choices(list(SEND_FAULTS), list(SEND_FAULTS.values()))
            counts[f"sends that met {chosen or 'no fault'}"] += 1
            return chosen

        tables = ['[agents.chaos]\nengine = "python"\ntarget = "agent:reply"']
        env = {"TURNLANE_LEASE_SECONDS": LEASE_SECONDS}
        for platform in platforms:
            platform.default = fault
            tables.append(platform.table(platform.kind, "chaos", timeout_seconds=5, **QUICK))
            env |= platform.env
        with Stack("\n".join(tables), {"agent.py": AGENT}, env=env, workers=2) as stack:
            stack.start_web()
            if sabotage:
                stack.sql(sabotage)
            people = [(platforms[person % 3], person) for person in range(1, messages // _PER_PERSON + 1)]
            _drive(stack, people, kills, seed, counts)
            busy = "SELECT 1 FROM sessions WHERE ready_at IS NOT NULL"
            busy += " UNION ALL SELECT 1 FROM jobs WHERE kind <> 'typing'"
            wait_until(lambda: not stack.sql(busy), 300, 1)
            problems = [
                ("refused by the platform", each) for platform in platforms for each in platform.violations
            ]
            return counts, [*problems, *_check(stack, people, counts)]


def _drive(stack, people, kills, seed, counts):
    urls, total = [web.url for web in stack.webs], len(people) * _PER_PERSON
    faults, progress = Faults(stack, None, random.Random(seed), 0), threading.Condition()

    def deliver(platform, hook, chance):
        """As a platform does: until it has a 200."""
        while True:
            with suppress(httpx2.TransportError):
                if platform.post(f"{chance.choice(urls)}/channels/{platform.kind}", hook).status_code == 200:
                    return
            counts["webhooks that failed"] += 1
            time.sleep(0.05)

    def write(platform, person):
        chance, hooks = random.Random(f"{seed} {person}"), []
        for number in range(_PER_PERSON):
            with progress:
                # The load must not run out before the kills do.
                progress.wait_for(lambda: counts["messages"] < total * (counts["kills"] + 2) / (kills + 1))
            text = f"m{person}x{number}{' long' if chance.random() < 0.1 else ''}"
            hooks.append(platform.message(person, text, file=photo(2000) if chance.random() < 0.03 else None))
            copies = [chance.choice(hooks)] if chance.random() < 0.2 else []
            for hook in [hooks[-1], *copies]:
                deliver(platform, hook, chance)
            with progress:
                counts.update(messages=1, copies=len(copies))

    with ThreadPoolExecutor(_CLIENTS) as pool:
        writing = [pool.submit(write, *each) for each in people]
        try:
            for number in range(kills):
                wait_until(lambda at=total * (number + 1) / (kills + 1): counts["messages"] >= at, 300)
                getattr(faults, KILLS[number % len(KILLS)])()
                with progress:
                    counts.update(["kills", KILLS[number % len(KILLS)]])
                    progress.notify_all()
        finally:
            with progress:
                counts["kills"] = kills
                progress.notify_all()
        for each in writing:
            each.result()


def _check(stack, people, counts):
    inbox, after = set(), None
    while after != "":
        page = ok(
            stack.http.get("/v1/inbox", params={"all_scopes": True} | ({"after": after} if after else {}))
        )
        inbox, after = inbox | {item["delivery_id"] for item in page["data"]}, page["next_cursor"] or ""
    turns = defaultdict(list)
    for session, *turn in stack.sql(
        "SELECT s.id, t.input::text, t.status, t.output_text, d.id, d.status,"
        " d.attempts -> -1 -> 'error' ->> 'code', d.attempts::text LIKE '%worker_lost%' FROM turns t"
        " JOIN sessions s ON s.pk = t.session_pk LEFT JOIN deliveries d ON d.turn_id = t.id ORDER BY t.seq"
    ):
        turns[session].append(turn)
    for platform, person in people:
        conversation = platform.conversation(person)
        own = turns[f"{platform.kind}:{conversation}"]
        if [re.findall(r"m\d+x\d+", turn[0]) for turn in own] != [
            [f"m{person}x{n}"] for n in range(_PER_PERSON)
        ]:
            yield "a message is not in one turn, in order", conversation
        # Turnlane's own notices, as of a file that did not arrive, are no parts of a reply.
        arrived = [part for each in platform.sent[conversation] for part in re.findall(r"\w+/\d", each.text)]
        sure, unsure = [], []
        for given, status, text, delivery, outcome, code, was_lost in own:
            if status != "completed" or '"pending"' in given or "did not arrive" in given:
                yield "a turn was not answered whole", conversation
            if text:
                counts[f"replies {outcome}{f' as {code}' if outcome == 'failed' else ''}"] += 1
                parts = re.findall(r"\w+/\d", text)
                # A frozen worker's part is unknown while later replies go on, and is settled if it then arrives.
                (sure if outcome == "delivered" and not was_lost else unsure).extend(parts)
                if outcome == "delivered" and was_lost:
                    counts["replies unknown and then delivered"] += 1
                    if not set(parts) <= set(arrived):
                        yield "lost or reordered", conversation
            # A frozen worker may wake to find that a part, which was unknown meanwhile, has surely not been sent.
            is_settled = code in _NOT_SENT and not set(re.findall(r"\w+/\d", text)) <= set(arrived)
            if outcome != "delivered" and not (delivery in inbox and (outcome == "unknown" or is_settled)):
                yield "a reply is neither sent nor visibly unknown", (delivery, outcome, code)
        if len(set(arrived)) < len(arrived):
            yield "doubled", conversation
        elif (kept := [part for part in arrived if part not in unsure]) != sure:
            yield "lost or reordered", (conversation, kept, sure)


@click.command()
@click.option("--messages", default=10_000)
@click.option("--kills", default=18)
@click.option("--seed", default=1)
def main(messages, kills, seed):
    counts, problems = run_messaging_chaos(messages, kills, seed)
    click.echo(", ".join(f"{count} {name.replace('_', ' ')}" for name, count in sorted(counts.items())))
    click.echo(f"Problems: {len(problems)} {problems[:20]}")
    sys.exit(bool(problems))


if __name__ == "__main__":
    main()

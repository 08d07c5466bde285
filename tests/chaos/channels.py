"""People who write on three platforms, which send copies of webhooks and refuse or lose some replies."""

import itertools
import random
import re
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import httpx2

from tests.chaos.persistence import listed
from tests.support.messaging import QUICK, photo
from tests.support.platforms.slack import Slack
from tests.support.platforms.telegram import Telegram
from tests.support.platforms.whatsapp import WhatsApp

# Of a thousand sends.
SEND_FAULTS = {None: 950, "429": 25, "503": 10, "drop": 5, "502": 5, "hang": 5}
AGENT = '''
def reply(turn):
    """Each part of a reply begins with the turn's id and its own number."""
    count = 2 if "long" in turn.text else 1
    return "\\n\\n".join(f"{turn.id[5:]}/{part} {'word ' * 500 * (count - 1)}" for part in range(count))
'''
FILES = {"chatty.py": AGENT}
_NOT_SENT = ("worker_lost", "rate_limited", "unavailable", "connection_error")
PER_PERSON = 25
_TYPING_SECONDS = 0.4


class Channels(ExitStack):
    """Start the stack with its `config` and `env`, and `FILES`, and then set `stack`."""

    def __init__(self, seed):
        super().__init__()
        self.platforms = [self.enter_context(kind()) for kind in (Telegram, WhatsApp, Slack)]
        self.stack, self.counts, self.env = None, Counter(), {}
        self.config = '[agents.chatty]\nengine = "python"\ntarget = "chatty:reply"\n'
        self._seed, self._chance, self._people = seed, random.Random(seed), []
        self._lock = threading.Lock()
        for platform in self.platforms:
            platform.default = self._fault
            self.config += platform.table(platform.kind, "chatty", timeout_seconds=5, **QUICK)
            self.env |= platform.env

    def write(self, person, before_each):
        """All of one person's messages. `before_each` sets their pace."""
        platform = self.platforms[person % len(self.platforms)]
        chance, hooks = random.Random(f"{self._seed} {person}"), []
        self._people.append((platform, person))
        for number in range(PER_PERSON):
            before_each()
            text = f"m{person}x{number}{' long' if chance.random() < 0.1 else ''}"
            hooks.append(platform.message(person, text, file=photo(2000) if chance.random() < 0.03 else None))
            copies = [chance.choice(hooks)] if chance.random() < 0.2 else []
            for hook in [hooks[-1], *copies]:
                self._deliver(platform, hook, chance)
            with self._lock:
                self.counts.update(messages=1, copies=len(copies))

    def talk(self, goes_on):
        people = itertools.count(1)

        def keep_writing(_):
            while goes_on():
                self.write(next(people), lambda: time.sleep(_TYPING_SECONDS))

        with ThreadPoolExecutor(len(self.platforms)) as writers:
            list(writers.map(keep_writing, self.platforms))

    def problems(self):
        refused = [("refused by the platform", why) for each in self.platforms for why in each.violations]
        return [*refused, *_check(self.stack, self._people, self.counts)]

    def check(self, report):
        report.problems += self.problems()
        report.counts.update(turns=self.counts["messages"], channel_messages=self.counts["messages"])

    def _fault(self, _conversation):
        [chosen] = self._chance.choices(list(SEND_FAULTS), list(SEND_FAULTS.values()))
        self.counts[f"sends that met {chosen or 'no fault'}"] += 1
        return chosen

    def _deliver(self, platform, hook, chance):
        """As a platform does: until it has a 200."""
        while True:
            url = chance.choice(self.stack.webs[:2]).url
            with suppress(httpx2.TransportError):
                if platform.post(f"{url}/channels/{platform.kind}", hook).status_code == 200:
                    return
            self.counts["webhooks that failed"] += 1
            time.sleep(0.05)


def _check(stack, people, counts):
    inbox = {item["delivery_id"] for item in listed(stack.http, "/v1/inbox")}
    turns = defaultdict(list)
    for session, *turn in stack.sql(
        "SELECT s.id, t.input::text, t.status, t.output_text, d.id, d.status,"
        " d.attempts -> -1 -> 'error' ->> 'code', d.attempts::text LIKE '%worker_lost%' FROM turns t"
        " JOIN sessions s ON s.pk = t.session_pk LEFT JOIN deliveries d ON d.turn_id = t.id"
        " WHERE t.agent = 'chatty' ORDER BY t.seq"
    ):
        turns[session].append(turn)
    for platform, person in people:
        conversation = platform.conversation(person)
        own = turns[f"{platform.kind}:{conversation}"]
        if [re.findall(r"m\d+x\d+", turn[0]) for turn in own] != [
            [f"m{person}x{n}"] for n in range(PER_PERSON)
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
                yield (
                    "a reply is neither sent nor visibly unknown",
                    (delivery, outcome, code, delivery in inbox),
                )
        if len(set(arrived)) < len(arrived):
            yield "doubled", conversation
        elif (kept := [part for part in arrived if part not in unsure]) != sure:
            yield "lost or reordered", (conversation, kept, sure)

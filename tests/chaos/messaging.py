"""Channels through copies, 429s, timeouts and kills: python -m tests.chaos.messaging --messages 10000"""

import random
import sys
from concurrent.futures import ThreadPoolExecutor

import click

from tests.chaos.channels import FILES, PER_PERSON, Channels
from tests.chaos.faults import SHORT_LEASE, Faults
from tests.chaos.persistence import wait_until_idle
from tests.support.stack import Stack
from tests.support.waiting import wait_until

KILLS = ("kill_worker", "kill_web", "freeze_worker", "kill_worker", "kill_web", "replace_worker")
_CLIENTS = 12


def run_messaging_chaos(messages, kills, seed, sabotage=None):
    """Returns the counts of what happened, and the problems."""
    with Channels(seed) as channels:
        env = channels.env | {"TURNLANE_LEASE_SECONDS": SHORT_LEASE}
        with Stack(channels.config, FILES, env=env, workers=2) as channels.stack:
            channels.stack.start_web()
            if sabotage:
                channels.stack.sql(sabotage)
            _drive(channels, messages // PER_PERSON, kills, seed)
            wait_until_idle(channels.stack)
            return channels.counts, channels.problems()


def _drive(channels, people, kills, seed):
    faults = Faults(channels.stack, None, random.Random(seed), 0, SHORT_LEASE)
    counts, between_kills = channels.counts, people * PER_PERSON / (kills + 1)

    def keep_behind_the_kills():
        wait_until(lambda: counts["messages"] < between_kills * (counts["kills"] + 2), 300, 0.1)

    with ThreadPoolExecutor(_CLIENTS) as pool:
        writing = [pool.submit(channels.write, person + 1, keep_behind_the_kills) for person in range(people)]
        try:
            for number in range(kills):
                wait_until(lambda at=between_kills * (number + 1): counts["messages"] >= at, 300)
                getattr(faults, KILLS[number % len(KILLS)])()
                counts.update(["kills", KILLS[number % len(KILLS)]])
        finally:
            counts["kills"] = kills
        for each in writing:
            each.result()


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

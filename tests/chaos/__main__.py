"""A long chaos run on default settings: python -m tests.chaos --turns 50000 --faults 100"""

import sys
from collections import Counter
from functools import partial

import click

from tests.chaos.run import run_chaos


@click.command()
@click.option("--turns", default=50_000)
@click.option("--faults", default=100)
@click.option("--seed", default=1)
@click.option("--redis-outage", default=60, help="Seconds for which Redis stays dead the first time.")
def main(turns, faults, seed, redis_outage):
    progress = partial(click.echo, err=True)
    report = run_chaos(turns, faults, seed, progress=progress, redis_outage=redis_outage, defaults=True)
    for title, counts in (("Load", report.counts), ("Faults", report.faults)):
        click.echo(
            f"{title}: " + ", ".join(f"{count} {name.replace('_', ' ')}" for name, count in counts.items())
        )
    click.echo(f"Calls that were cut off, and are in the inbox: {report.unknown_calls}")
    click.echo(f"The longest that a client waited for its replies: {report.longest_wait:.0f} s")
    kinds = Counter({"lost": 0, "doubled": 0, "reordered": 0})
    kinds.update(kind for kind, _ in report.problems)
    click.echo("Problems: " + ", ".join(f"{count} {kind}" for kind, count in kinds.items()))
    for problem in report.problems[:20]:
        click.echo(problem)
    sys.exit(bool(report.problems))


main()

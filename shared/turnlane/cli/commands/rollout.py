from collections.abc import Callable
from typing import Any

import click

from turnlane.cli.replay_client import open_client, replay_id_of
from turnlane.cli.tables import dollars, print_table
from turnlane.core.jsonio import dumps
from turnlane.features.rollouts.types import Estimate, Rollout
from turnlane.transcripts.comparing.summary import duration

_SHARE = click.FloatRange(0, 1)
_MEASURES: dict[str, tuple[str, Callable[[float], str]]] = {
    "failure_rate": ("failures", "{:.1%}".format),
    "latency_seconds": ("mean latency", lambda seconds: duration(seconds * 1000)),
    "cost_per_turn": ("cost a turn", dollars),
    "down_rate": ("rated down", "{:.1%}".format),
}


@click.group()
def rollout() -> None:
    """Send a share of an agent's sessions to another agent, and compare the two."""


@rollout.command()
@click.argument("agent")
@click.option("--to", required=True, metavar="AGENT", help="The candidate.")
@click.option("--percent", required=True, type=click.FloatRange(0, 100), help="Of the agent's sessions.")
@click.option("--gate", metavar="REPLAY", help='Refuse unless this replay passed. "last" is the newest.')
@click.option("--min-score", type=_SHARE, help="The mean score that the gate's replay needs.")
@click.option("--max-failure-rate", type=_SHARE, help="Stop when more turns than this fail. 0.05 is 5%.")
@click.option("--scope", default="", help='Where "--gate last" looks. A rollout covers every scope.')
def start(agent: str, to: str, percent: float, scope: str, **given: Any) -> None:
    """Start a rollout, or change a running one, which keeps the guards that are not given."""
    guards = {name: value for name, value in given.items() if value is not None}
    with open_client(scope) as client:
        if "gate" in guards:
            guards["gate"] = replay_id_of(client, guards["gate"])
        click.echo(_headline(client.rollouts.start(agent, to=to, percent=percent, **guards)))


@rollout.command()
@click.argument("agent", required=False)
@click.option("--json", "as_json", is_flag=True, help="Print it as JSON.")
def status(agent: str | None, as_json: bool) -> None:
    """Show the arms side by side, of one agent's rollout or of all."""
    with open_client("") as client:
        found = [client.rollouts.get(agent)] if agent else list(client.rollouts.list())
    if as_json:
        dumped = [each.model_dump(mode="json") for each in found]
        click.echo(dumps(dumped[0] if agent else dumped))
        return
    for each in found:
        click.echo(_headline(each))
        _print_arms(each)
    click.echo("In brackets: 95% intervals." if found else "There is no rollout.")


@rollout.command()
@click.argument("agent")
def stop(agent: str) -> None:
    """Stop the rollout, so that every session uses the original agent again."""
    with open_client("") as client:
        click.echo(_headline(client.rollouts.stop(agent)))


def _headline(shown: Rollout) -> str:
    if shown.stopped_at:
        return (
            f"{shown.agent} to {shown.to}: stopped. {shown.stop_message} Every session is with {shown.agent}."
        )
    text = f"{shown.agent} to {shown.to}: running, for {shown.percent:g}% of sessions."
    if shown.gate:
        text += f" Version {shown.gate_version} passed {shown.gate}."
    if shown.max_failure_rate is not None:
        text += f" It stops if over {shown.max_failure_rate * 100:g}% of turns fail."
    return text


def _print_arms(shown: Rollout) -> None:
    rows = [["turns", *(f"{arm.turns:,}" for arm in shown.arms), ""]]
    for name, (label, form) in _MEASURES.items():
        cells = [_cell(getattr(arm, name), form) for arm in shown.arms]
        rows.append([label, *cells, shown.comparison[name].replace("_", " ")])
    rows.append(["ratings", *(f"{arm.up:,} up, {arm.down:,} down" for arm in shown.arms), ""])
    print_table(("", "control", "candidate", ""), [["agent", shown.agent, shown.to, ""], *rows])


def _cell(estimate: Estimate, form: Callable[[float], str]) -> str:
    if estimate.value is None:
        return "-"
    if estimate.low is None or estimate.high is None:
        return form(estimate.value)
    return f"{form(estimate.value)} ({form(estimate.low)} to {form(estimate.high)})"

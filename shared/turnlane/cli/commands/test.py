import sys
import textwrap
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import click

from turnlane.cli import replay_running, scenario_running
from turnlane.cli.conversation_files import counted
from turnlane.cli.replay_client import open_client, post, replay_path
from turnlane.cli.replay_output import ResultWriter, check_targets, replacing, spending_rows
from turnlane.cli.replay_scoring import Scoring
from turnlane.cli.replay_versions import check_served, other_version_fault
from turnlane.core.jsonio import Json, clean_text, dumps
from turnlane.sdk import Client
from turnlane.transcripts.comparing.report.page import Heading
from turnlane.transcripts.scenarios.files import ScenarioFiles
from turnlane.transcripts.scenarios.format import MAX_REPEAT
from turnlane.transcripts.scenarios.junit import JunitReport
from turnlane.transcripts.scenarios.outcomes import Outcome, outcomes

_POSITIVE = click.IntRange(min=1)
_TARGET = click.Path(dir_okay=False)
_STOPS = {
    "max_tokens": "The run stopped at --max-tokens.",
    "budget_exceeded": "The run stopped at the tenant's monthly budget.",
    "requested": "The run was cancelled.",
}


@dataclass(frozen=True, kw_only=True)
class _Flags:
    paths: tuple[str, ...]
    agent: str | None
    repeat: int
    junit: str | None
    report: str | None
    out: tuple[str, ...]
    as_json: bool
    baseline: str | None
    tools: str
    served: bool
    scope: str
    concurrency: int | None
    max_tokens: int | None


@click.command()
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=click.Path(exists=True))
@click.option("--agent", help="The agent to test. Default: the server's default agent.")
@click.option(
    "--repeat", type=click.IntRange(1, MAX_REPEAT), default=1, metavar="K", help="Run each scenario K times."
)
@click.option("--junit", type=_TARGET, help="Write JUnit XML.")
@click.option("--report", type=_TARGET, help="Write an HTML report.")
@click.option("--out", type=_TARGET, multiple=True, help="Write each turn to a .jsonl or .csv file.")
@click.option(
    "--json", "as_json", is_flag=True, help="Print a line of JSON for each scenario, and then the summary."
)
@click.option(
    "--baseline", metavar="ID|FILE", help="Show in the report how replies differ from an earlier run's."
)
@click.option(
    "--tools",
    type=click.Choice(["stand-ins", "live"]),
    default="stand-ins",
    help="With live, a tool that has no stand-in really runs.",
)
@click.option(
    "--served", is_flag=True, help="Test the server's version of the agent, even if the one here differs."
)
@click.option("--scope", default="", help="The scope in which the server keeps the results.")
@click.option("--concurrency", type=_POSITIVE, metavar="N", help="Scenarios at a time. Default: 32.")
@click.option("--max-tokens", type=_POSITIVE, metavar="N", help="Start no more turns once N tokens are used.")
def test(**given: Any) -> None:
    """Run the scenarios in YAML files and folders against an agent.

    Exits with 0 if all pass, 1 if any does not, and 2 for a bad file. They run on the server's workers, behind
    live turns. With no server running, an empty one is started for the command.
    """
    flags = _Flags(**given)
    with ScenarioFiles(flags.paths) as scenarios, ExitStack() as cleanup:
        sources = [*map(str, scenarios.paths), *filter(None, [flags.baseline])]
        check_targets([*flags.out, *filter(None, [flags.report, flags.junit])], sources)
        client = cleanup.enter_context(open_client(flags.scope, start="empty"))
        scoring = Scoring(client, cleanup, flags.baseline, None, None)
        ended = _run(client, flags, scenarios)
        passed, summary = _report(flags, scenarios, ended, scoring.results(ended))
    if flags.as_json:
        click.echo(dumps(ended | {"summary": summary}))
    else:
        click.echo(f"{passed:,} of {counted(scenarios.count, 'scenario')} passed against {ended['agent']}.")
        click.echo(
            "".join(f"  {name:<13}{value}\n" for name, value in spending_rows(summary).items()), nl=False
        )
    faults = [_STOPS.get(ended["stop_reason"]), None if flags.served else other_version_fault(ended)]
    for fault in filter(None, faults):
        click.echo(fault, err=True)
    sys.exit(int(any(faults) or passed < scenarios.count))


def _run(client: Client, flags: _Flags, scenarios: ScenarioFiles) -> Json:
    if not flags.served:
        check_served(client, flags.agent)
    settings = {
        name: value for name in ("agent", "concurrency", "max_tokens") if (value := getattr(flags, name))
    }
    settings |= {
        "name": clean_text(" ".join(flags.paths))[:256],
        "tools": "live" if flags.tools == "live" else "recorded",
    }
    begun = scenario_running.start(client, settings, scenarios, flags.repeat)
    click.echo(
        f"Replay {begun['id']}: {counted(scenarios.count, 'scenario')} against {begun['agent']}.", err=True
    )
    try:
        return replay_running.follow(client, begun, "Testing")
    except KeyboardInterrupt:
        # Nobody would read the results, and they cost tokens.
        post(client, replay_path(begun["id"], "/cancel"))
        raise


def _report(
    flags: _Flags, scenarios: ScenarioFiles, ended: Json, results: Iterable[Json]
) -> tuple[int, Json]:
    """Print each scenario's outcome and write the files. Return how many passed, and the summary."""
    heading, passed = Heading(replay=ended, baseline=flags.baseline), 0
    with ResultWriter(heading, flags.out, flags.report) as writer, JunitReport() as junit:
        for outcome in outcomes(scenarios, flags.repeat, map(writer.add, results)):
            passed += not outcome.problem
            junit.add(outcome)
            click.echo(_as_json(outcome) if flags.as_json else "\n".join(_lines(outcome)))
        if flags.junit:
            with replacing(flags.junit) as file:
                file.writelines(junit.render(ended["agent"]))
        return passed, writer.finish()


def _lines(outcome: Outcome) -> Iterator[str]:
    yield f"{'FAIL' if outcome.problem else 'pass'}  {outcome.title}"
    if outcome.problem:
        yield textwrap.indent(outcome.conversation, " " * 6) + "\n"


def _as_json(outcome: Outcome) -> str:
    where = {
        "object": "scenario",
        "name": outcome.name,
        "file": outcome.filed.file,
        "line": outcome.filed.line(),
    }
    return dumps(where | {"runs": outcome.runs, "passed": outcome.passed, "problem": outcome.problem or None})

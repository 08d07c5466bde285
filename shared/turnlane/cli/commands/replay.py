import shlex
import sys
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from turnlane.cli import replay_running
from turnlane.cli.conversation_files import FILE, FileReader, counted, reads_files
from turnlane.cli.replay_client import as_time, check_agent, open_client, post, replay_id_of, replay_path
from turnlane.cli.replay_output import ResultWriter, check_targets, summary_text
from turnlane.cli.replay_scoring import Scoring
from turnlane.cli.replay_versions import check_served, other_version_fault
from turnlane.core.errors import InvalidRequest
from turnlane.core.jsonio import Json, clean_text, dumps
from turnlane.sdk import Client
from turnlane.transcripts.comparing.report.page import Heading
from turnlane.transcripts.comparing.summary import shortfall
from turnlane.transcripts.conversation import Conversation, split_turns
from turnlane.transcripts.reading import ConversationFile

_POSITIVE = click.IntRange(min=1)
_TARGET = click.Path(dir_okay=False, allow_dash=True)
_SOURCE = ("from_agent", "since", "until", "feedback", "all_scopes")
_LIMITS = ("concurrency", "max_tokens")
_SETTINGS = ("agent", "mode", "tools", "skip_unanswered", "callback_url", *_LIMITS)
_AFTERWARDS = ("out", "report", "baseline", "scorer", "judge", "fail_under", "as_json", "scope", "served")


@dataclass(frozen=True, kw_only=True)
class _Flags:
    reader: FileReader
    file: str | None
    agent: str | None
    mode: str
    tools: str
    skip_unanswered: bool | None
    from_agent: str | None
    since: str | None
    until: str | None
    feedback: str | None
    served: bool
    sample: int | None
    scope: str
    all_scopes: bool
    concurrency: int | None
    max_tokens: int | None
    callback_url: str | None
    dry_run: bool
    out: tuple[str, ...]
    report: str | None
    as_json: bool
    baseline: str | None
    scorer: str | None
    judge: str | None
    fail_under: float | None
    resume: str | None
    retry: str | None
    cancel: str | None

    def given(self, *names: str) -> Json:
        return {name: value for name in names if (value := getattr(self, name)) is not None}


@click.command()
@click.argument("file", type=FILE, required=False)
@click.option("--agent", help="The agent to try. Default: the server's default agent.")
@click.option(
    "--mode",
    type=click.Choice(["live", "recorded"]),
    default="live",
    help="Whose replies make the history: the agent's own (live, the default) or the recording's.",
)
@click.option(
    "--tools",
    type=click.Choice(["recorded", "live"]),
    default="recorded",
    help="Answer tool calls from the recording (the default), or really run the agent's tools.",
)
@click.option(
    "--skip-unanswered", is_flag=True, default=None, help="Run no turn for a message with no recorded reply."
)
@click.option("--from-agent", metavar="AGENT", help="Replay this agent's stored sessions instead of a file.")
@click.option("--since", callback=as_time, help="Stored sessions active since a time or an age, such as 7d.")
@click.option("--until", callback=as_time, help="Stored sessions last active before this.")
@click.option("--feedback", type=click.Choice(["up", "down"]), help="Stored sessions with a turn rated so.")
@click.option(
    "--served", is_flag=True, help="Try the server's version of the agent, even if the one here differs."
)
@click.option("--sample", type=_POSITIVE, metavar="N", help="Only N conversations, the same ones each time.")
@click.option("--scope", default="", help="The scope of the stored sessions, and of the replay.")
@click.option("--all-scopes", is_flag=True, help="Stored sessions of every scope, each with its own memory.")
@click.option("--concurrency", type=_POSITIVE, metavar="N", help="Conversations at a time. Default: 32.")
@click.option("--max-tokens", type=_POSITIVE, metavar="N", help="Start no more turns once N tokens are used.")
@click.option("--callback-url", metavar="URL", help="Where to POST the replay when it ends.")
@click.option("--dry-run", is_flag=True, help="Check and count the conversations, and run nothing.")
@click.option("--out", type=_TARGET, multiple=True, help="Write each turn to a .jsonl or .csv file.")
@click.option("--report", type=_TARGET, help="Write an HTML report.")
@click.option("--json", "as_json", is_flag=True, help="Print the summary as JSON.")
@click.option("--baseline", metavar="ID|FILE", help="Compare with another replay, not with the recording.")
@click.option("--scorer", metavar="MODULE:FUNCTION", help="Score each turn from 0 to 1 with your function.")
@click.option("--judge", metavar="AGENT", help="Ask a model whether each changed reply is worse.")
@click.option("--fail-under", type=click.FloatRange(0, 1), help="Exit 1 if the mean score is lower.")
@click.option("--resume", metavar="ID", help='Attach to a replay again. "last" is the newest.')
@click.option("--retry", metavar="ID", help="Run only the failed and unfinished turns of a replay again.")
@click.option("--cancel", metavar="ID", help="Stop a replay. Its finished turns are kept.")
@reads_files
def replay(**given: Any) -> None:
    """Run recorded conversations against an agent, and see what changed.

    They come from FILE or from stored sessions. The replay runs on the server's workers, behind live turns,
    and goes on if this command is stopped. With no server running, one is started for the command.
    """
    flags = _Flags(**given)
    _check_usage(flags)
    targets = [*flags.out, *filter(None, [flags.report])]
    check_targets(targets, [path for path in (flags.file, flags.baseline) if path and path != "-"])
    file = flags.reader.read(flags.file, needs_turns=True) if flags.file else None
    sample_of = file.conversations if file and flags.sample else None
    if file and flags.sample:
        file.keep_sample(flags.sample)
    if file and flags.dry_run:
        check_agent(flags.agent)
        _print_dry_run(flags, {"conversations": file.conversations, "turns": _count_turns(flags, file)})
        return
    with open_client(flags.scope, start=True) as client, ExitStack() as cleanup:
        if flags.cancel:
            stopped = post(client, replay_path(replay_id_of(client, flags.cancel), "/cancel"))
            click.echo(f"{stopped['id']}: {replay_running.follow(client, stopped)['status']}")
        elif flags.dry_run:
            draft = post(client, "/v1/replays", _of_sessions(flags) | {"start": False})
            replay_running.discard(client, draft)
            _print_dry_run(flags, {name: draft[name] for name in ("conversations", "turns")})
        else:
            scoring = Scoring(client, cleanup, flags.baseline, flags.judge, flags.scorer)
            _see_through(
                client,
                flags,
                _begin(client, flags, file, sample_of),
                scoring,
                summary_to_stderr="-" in targets,
            )


def _check_usage(flags: _Flags) -> None:
    context = click.get_current_context()
    used = {
        str(param.name): param.opts[0] if param.name != "file" else "FILE"
        for param in context.command.params
        if context.get_parameter_source(str(param.name)) is ParameterSource.COMMANDLINE
    }
    allowed = {
        "cancel": {"scope"},
        "resume": {*_AFTERWARDS},
        "retry": {*_AFTERWARDS, *_LIMITS},
        "file": used.keys() - _SOURCE,
        **{name: {*_SOURCE, *_SETTINGS, *_AFTERWARDS, "sample", "dry_run"} for name in (*_SOURCE, "sample")},
    }
    if (way := next((name for name in allowed if name in used), None)) is None:
        raise click.UsageError(
            "Give a FILE, or choose stored sessions with --from-agent, --since, --feedback, --all-scopes or --sample."
        )
    if stray := [flag for name, flag in used.items() if name != way and name not in allowed[way]]:
        raise click.UsageError(f"{stray[0]} has no meaning with {used[way]}.")


def _begin(client: Client, flags: _Flags, file: ConversationFile | None, sample_of: int | None) -> Json:
    if flags.resume:
        begun: Json = client.request("GET", replay_path(replay_id_of(client, flags.resume)))
        if begun["status"] == "draft":
            raise InvalidRequest(f"{begun['id']} never got all of its conversations. Start a new replay.")
        return _with_judge(client, flags, begun)
    if flags.retry:
        path = replay_path(replay_id_of(client, flags.retry))
        if not flags.served:
            check_served(client, client.request("GET", path)["agent"])
        retried: Json = client.request("POST", f"{path}/retry", json=flags.given(*_LIMITS))
        return _with_judge(client, flags, retried)
    if not flags.served:
        check_served(client, flags.agent)
    judge = {} if flags.baseline else flags.given("judge")
    if file is None:
        return post(client, "/v1/replays", _of_sessions(flags) | judge)
    settings = flags.given(*_SETTINGS) | {"name": clean_text(Path(file.name).name)[:256]}
    settings |= judge | ({"sample_of": sample_of} if sample_of else {})
    conversations = (
        Conversation(
            id=item.id, messages=item.messages, tools=item.tools, instructions=item.instructions
        ).to_dict()
        for item in file
    )
    return replay_running.upload(client, settings, conversations, file.conversations)


def _with_judge(client: Client, flags: _Flags, begun: Json) -> Json:
    if not flags.judge or flags.baseline or begun["status"] == "cancelled":
        return begun
    return post(client, replay_path(begun["id"], "/judge"), {"judge": flags.judge})


def _of_sessions(flags: _Flags) -> Json:
    chosen = {"agent": flags.from_agent, **flags.given("since", "until", "feedback", "sample")}
    return flags.given(*_SETTINGS) | {"sessions": chosen | ({"all_scopes": True} if flags.all_scopes else {})}


def _see_through(
    client: Client, flags: _Flags, begun: Json, scoring: Scoring, summary_to_stderr: bool
) -> None:
    which = begun["id"] + (f" --scope {shlex.quote(flags.scope)}" if flags.scope else "")
    try:
        click.echo(
            f"Replay {begun['id']}: {counted(begun['turns'], 'turn')} against {begun['agent']}.", err=True
        )
        ended = replay_running.follow(client, begun)
        judge = flags.judge or (None if flags.baseline else ended.get("judge"))
        heading = Heading(replay=ended, baseline=flags.baseline, scorer=flags.scorer, judge=judge)
        with ResultWriter(heading, flags.out, flags.report) as writer:
            for result in scoring.results(ended):
                writer.add(result)
            summary = writer.finish()
    except BaseException:
        click.echo(
            f"The server keeps the replay. To attach again: turnlane replay --resume {which}", err=True
        )
        raise
    text = dumps(ended | {"summary": summary}) if flags.as_json else summary_text(heading, summary)
    click.echo(text, err=summary_to_stderr)
    if faults := _faults(flags, ended, summary, which):
        click.echo("\n".join(faults), err=True)
        sys.exit(1)


def _faults(flags: _Flags, ended: Json, summary: Json, which: str) -> list[str]:
    faults, retry = [], f"turnlane replay --retry {which}"
    if not (flags.served or flags.resume) and (fault := other_version_fault(ended)):
        faults.append(fault)
    if (runs := summary["runs"]) and runs["passed"] < runs["total"]:
        faults.append(f"Only {runs['passed']:,} of {runs['total']:,} runs of its scenarios passed.")
    if summary["failed"]:
        faults.append(f"{counted(summary['failed'], 'turn')} failed. The first: {summary['first_error']}")
        faults.append(f"To run only those again: {retry}")
    if ended["stop_reason"] == "max_tokens":
        faults.append(
            f"The budget of {ended['max_tokens']:,} tokens is used up. To go on: {retry} --max-tokens N"
        )
    elif ended["stop_reason"] == "budget_exceeded":
        faults.append(f"The tenant's monthly budget is used up. Once it is raised: {retry}")
    elif ended["status"] == "cancelled":
        faults.append(f"The replay was cancelled. To go on: {retry}")
    if flags.fail_under is not None and (
        why := _stale_verdicts(flags, summary) or shortfall(summary, flags.fail_under)
    ):
        faults.append(f"--fail-under is not met. {why}")
    return faults


def _stale_verdicts(flags: _Flags, summary: Json) -> str | None:
    stale = sum(count for judge, count in (summary["judges"] or {}).items() if judge != flags.judge)
    if flags.judge and stale and not flags.scorer:
        return f"{flags.judge} gave no verdict on {counted(stale, 'turn')}, which keep an earlier judge's."
    return None


def _count_turns(flags: _Flags, file: ConversationFile) -> int:
    if not flags.skip_unanswered:
        return file.turns
    return sum(turn.is_answered for item in file for turn in split_turns(item.messages)[1])


def _print_dry_run(flags: _Flags, size: Json) -> None:
    text = (
        f"Would replay {counted(size['turns'], 'turn')} in {counted(size['conversations'], 'conversation')}."
    )
    click.echo(dumps(size) if flags.as_json else text)

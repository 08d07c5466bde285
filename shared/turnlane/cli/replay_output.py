"""Where a replay's results go: files, and a summary in the terminal."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TextIO, cast

import click

from turnlane.cli.conversation_files import counted
from turnlane.core.errors import InvalidRequest, TurnlaneError
from turnlane.core.jsonio import Json
from turnlane.transcripts.comparing.report.page import Heading, HtmlReport
from turnlane.transcripts.comparing.result_files import csv_header, csv_line, jsonl_line
from turnlane.transcripts.comparing.summary import Summary, duration, floored, source_text


def check_targets(targets: Sequence[str], sources: Sequence[str]) -> None:
    """Check that the output files can be written.

    This comes before the replay, so that a mistyped folder costs no tokens.
    """
    taken = {os.path.realpath(source) for source in sources}
    for target in targets:
        path = Path(os.path.realpath(target))
        if str(path) in taken:
            raise InvalidRequest(f"{target} is named twice, and would be overwritten. Choose another name.")
        taken.add(str(path))
        writable = os.access(target, os.W_OK) or (path.parent.is_dir() and os.access(path.parent, os.W_OK))
        if target != "-" and not writable:
            raise InvalidRequest(f"{target} cannot be written. Check that its folder exists.")


class ResultWriter(ExitStack):
    """Sends each result to the summary and the files. If its block fails, every file stays as it was."""

    def __init__(self, heading: Heading, outs: Sequence[str], report: str | None) -> None:
        super().__init__()
        self._heading, self._report = heading, report
        self._summary = Summary(heading.replay["prices"])
        self._writers = []
        with ExitStack() as files:
            self._page = files.enter_context(HtmlReport())
            for path in outs:
                file, is_csv = files.enter_context(replacing(path)), path.lower().endswith(".csv")
                file.write(csv_header() if is_csv else "")
                self._writers.append((file, csv_line if is_csv else jsonl_line))
            self.push(files.pop_all())

    def add(self, result: Json) -> Json:
        self._summary.add(result)
        for file, line in self._writers:
            file.write(line(result))
        if self._report:
            self._page.add(result)
        return result

    def finish(self) -> Json:
        """Write the report, and return the summary."""
        totals = self._summary.to_dict()
        if self._report:
            self.enter_context(replacing(self._report)).writelines(self._page.render(self._heading, totals))
        return totals


@contextmanager
def replacing(target: str) -> Iterator[TextIO]:
    """Open a file to write in place of `target`. An earlier file stays whole until the new one is complete."""
    if target == "-":
        yield cast(TextIO, click.open_file("-", "w", encoding="utf-8"))
        return
    # Renaming onto a device or a pipe, such as /dev/null, would replace it.
    in_place = Path(target).exists() and not Path(target).is_file()
    path = Path(target) if in_place else Path(target).resolve()
    partial = path if in_place else path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("w", encoding="utf-8", newline="") as file:
            yield file
        if not in_place:
            partial.replace(path)
    except OSError as error:
        raise TurnlaneError(f"{target} cannot be written: {error.strerror}.") from None
    finally:
        if not in_place:
            partial.unlink(missing_ok=True)


def summary_text(heading: Heading, summary: Json) -> str:
    replay, compared = heading.replay, summary["equal"] + summary["changed"] + summary["failed"]
    rows = {
        "turns": f"{summary['turns']:,} in {counted(replay['conversations'], 'conversation')}",
        "equal": f"{summary['equal']:,}"
        + (f" ({floored(100 * summary['equal'] / compared, 1)}%)" if compared else ""),
        "changed": f"{summary['changed']:,}",
        "failed": f"{summary['failed']:,}",
    }
    if runs := summary["runs"]:
        del rows["equal"], rows["changed"]
        rows["passed"] = f"{runs['passed']:,} of {counted(runs['total'], 'run')}"
    if source := source_text(replay):
        rows["from"] = source
    if replay.get("agent_versions"):
        rows["version"] = ", ".join(replay["agent_versions"])
    if summary["unrecorded"]:
        rows["not compared"] = f"{summary['unrecorded']:,} (no reply to compare with)"
    if summary["unfinished"]:
        rows["not finished"] = f"{summary['unfinished']:,}"
    if summary["tool_turns"]:
        rows["tool calls"] = (
            f"match in {summary['tools_matched']:,} of {counted(summary['tool_turns'], 'turn')}"
        )
    if summary["verdicts"]:
        counts = ", ".join(f"{count:,} {label}" for label, count in sorted(summary["verdicts"].items()))
        rows["verdicts"] = f"{counts} (a model's: {', '.join(summary['judges'] or [heading.judge or ''])})"
    if summary["unmeasured"]:
        rows["mean score"] = (
            f"not measured, since {counted(summary['unmeasured'], 'turn')} could not be scored"
        )
    elif summary["score"] is not None and not summary["runs"]:
        basis = heading.scorer or ("the model's verdicts" if heading.judge else "shared words, not quality")
        rows["mean score"] = f"{floored(summary['score'], 3)} ({basis})"
    rows |= spending_rows(summary)
    title = f"{replay['id']} against {replay['agent']}, {replay['mode']} mode: {replay['status']}"
    title += f", but {counted(summary['failed'], 'turn')} failed" if summary["failed"] else ""
    return "\n".join([title, *(f"  {name:<13}{value}" for name, value in rows.items())])


def spending_rows(summary: Json) -> dict[str, str]:
    rows = {}
    if summary["latency_ms"]:
        rows["latency"] = ", ".join(f"{name} {duration(ms)}" for name, ms in summary["latency_ms"].items())
    if usage := summary["usage"]:
        rows["tokens"] = f"{usage['input_tokens']:,} in, {usage['output_tokens']:,} out"
    if summary["cost"] is not None:
        rows["cost"] = f"{summary['cost']:,.4f}"
    return rows

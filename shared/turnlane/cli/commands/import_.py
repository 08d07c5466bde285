import sys
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby
from typing import IO

import click

from turnlane.cli.conversation_files import FILE, FileReader, counted, reads_files
from turnlane.cli.replay_client import progress_bar
from turnlane.cli.transfer_client import open_transfers
from turnlane.core.jsonio import dumps
from turnlane.transcripts.conversation import Conversation, check_one_memory
from turnlane.transcripts.problems import quoted

_OUTCOMES = ("created", "extended", "unchanged", "refused")
_BATCH, _BATCH_BYTES = 200, 2**19


@click.command("import")
@click.argument("file", type=FILE)
@click.option(
    "--agent", help="The sessions' agent. Default: the one in the file, else that of the next turn."
)
@click.option("--scope", help="The scope to import into. Default: the one in the file, else none.")
@click.option(
    "--pending",
    type=click.Choice(["keep", "drop"]),
    help="What becomes of approvals, schedules and tasks. An export of another installation needs it.",
)
@reads_files
def import_(file: str, agent: str | None, scope: str | None, pending: str | None, reader: FileReader) -> None:
    """Store FILE's conversations as sessions that can be continued.

    Safe to repeat: a session gets only the messages it lacks, and no message is replaced.
    """
    lines = replace(reader, options=replace(reader.options, keeps_whole_lines=True)).read(file)
    if scope is not None:
        check_one_memory(lines)
    outcomes: Counter[str] = Counter()
    with open_transfers() as transfers, progress_bar() as progress:
        task = progress.add_task("Importing", total=lines.conversations)
        for own_scope, group in groupby(lines, key=lambda line: line.scope if scope is None else scope):
            for batch, exported in _batches(group):
                for item in transfers.import_(own_scope, {"agent": agent, "pending": pending}, batch):
                    outcomes[item["outcome"]] += 1
                    outcomes["copied"] += (
                        item["outcome"] == "created" and item["id"] in exported and not item["whole"]
                    )
                    if item["error"]:
                        click.echo(f"Refused {quoted(item['id'])}: {item['error']['message']}", err=True)
                    progress.advance(task)
    if outcomes["copied"]:
        click.echo(
            f"Note: {counted(outcomes['copied'], 'session')} got only messages, state and memory. To come back whole, "
            "a session needs unedited lines, its own scope and id, and no original that is still here.",
            err=True,
        )
    counts = ", ".join(f"{outcomes[name]:,} {name}" for name in _OUTCOMES if outcomes[name])
    click.echo(f"{counted(lines.conversations, 'conversation')}: {counts}.")
    if outcomes["refused"]:
        sys.exit(1)


def _batches(lines: Iterable[Conversation]) -> Iterator[tuple[IO[bytes], set[str]]]:
    """Group the lines into request bodies that divide no session or family.

    Each comes with the ids that were exported whole.
    """
    with tempfile.TemporaryFile() as body:
        count, exported = 0, set[str]()
        for line in lines:
            goes_on = line.stored.get("part") or line.stored.get("parent")
            if (count >= _BATCH or body.tell() > _BATCH_BYTES) and not goes_on:
                yield body, exported
                body.truncate(body.seek(0))
                count, exported = 0, set()
            body.write(dumps(line.to_dict()).encode() + b"\n")
            count += 1
            exported |= {line.id} if line.stored else set()
        if count:
            yield body, exported

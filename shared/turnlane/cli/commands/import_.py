import sys
from collections import Counter
from itertools import groupby

import click

from turnlane.cli.conversation_files import FILE, FileReader, counted, reads_files
from turnlane.cli.replay_client import batches, open_client, post, progress_bar
from turnlane.transcripts.conversation import check_one_memory
from turnlane.transcripts.problems import quoted

_OUTCOMES = ("created", "extended", "unchanged", "refused")


@click.command("import")
@click.argument("file", type=FILE)
@click.option(
    "--agent", help="The sessions' agent. Default: the one in the file, else that of the next turn."
)
@click.option("--scope", help="The scope to import into. Default: the one in the file, else none.")
@reads_files
def import_(file: str, agent: str | None, scope: str | None, reader: FileReader) -> None:
    """Store FILE's conversations as sessions that can be continued.

    Safe to repeat: a session gets only the messages it lacks, and no message is replaced.
    """
    conversations = reader.read(file)
    if scope is not None:
        check_one_memory(conversations)
    outcomes: Counter[str] = Counter()
    with open_client("") as client, progress_bar() as progress:
        task = progress.add_task("Importing", total=conversations.conversations)
        for own_scope, group in groupby(
            conversations, key=lambda item: item.scope if scope is None else scope
        ):
            for batch in batches((conversation.to_dict() for conversation in group), most=200):
                answer = post(
                    client.scoped(own_scope), "/v1/import", {"agent": agent, "conversations": batch}
                )
                for item in answer["data"]:
                    outcomes[item["outcome"]] += 1
                    if item["error"]:
                        click.echo(f"Refused {quoted(item['id'])}: {item['error']['message']}", err=True)
                progress.advance(task, len(batch))
    counts = ", ".join(f"{outcomes[name]:,} {name}" for name in _OUTCOMES if outcomes[name])
    click.echo(f"{counted(conversations.conversations, 'conversation')}: {counts}.")
    if outcomes["refused"]:
        sys.exit(1)

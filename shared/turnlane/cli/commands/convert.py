import click

from turnlane.cli.conversation_files import FILE, FileReader, counted, reads_files
from turnlane.core.jsonio import dumps


@click.command()
@click.argument("file", type=FILE)
@reads_files
def convert(file: str, reader: FileReader) -> None:
    """Print FILE's conversations as JSONL, in OpenAI's chat format.

    FILE may be the messages of a model API or an agent framework, the export of a chat program, or a log
    in CSV, TSV, .xlsx or Parquet. It may be in a .zip or .gz. Needs no server.
    """
    conversations = reader.read(file)
    for conversation in conversations:
        # As bytes, so that the output is UTF-8 in any locale.
        click.echo(dumps(conversation.to_dict()).encode())
    size = f"{counted(conversations.conversations, 'conversation')}, {counted(conversations.turns, 'turn')}"
    click.echo(f"Read {size}.", err=True)

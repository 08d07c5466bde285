import click

from turnlane.cli.conversation_files import counted
from turnlane.cli.replay_client import as_time, open_client
from turnlane.core.jsonio import dumps


@click.command()
@click.option("--agent", help="Only this agent's sessions.")
@click.option("--scope", default="", help="The scope to export. Default: sessions that have none.")
@click.option("--since", callback=as_time, help="Only sessions active since a time or an age, such as 7d.")
@click.option("--until", callback=as_time, help="Only sessions last active before this.")
def export(scope: str, **selection: str | None) -> None:
    """Print sessions as JSONL, with their messages, state and metadata, for `import` or `replay` to read."""
    count = 0
    with open_client(scope) as client:
        for conversation in client.paginate("/v1/export", params=selection):
            # As bytes, so that the output is UTF-8 in any locale.
            click.echo(dumps(conversation).encode())
            count += 1
    click.echo(f"Exported {counted(count, 'session')}.", err=True)

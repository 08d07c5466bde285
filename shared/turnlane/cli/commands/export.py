from collections.abc import Iterator

import click

from turnlane.cli.conversation_files import counted
from turnlane.cli.replay_client import as_time, open_client
from turnlane.cli.transfer_client import open_transfers
from turnlane.core.jsonio import Json, dumps
from turnlane.sdk.stores import open_store
from turnlane.transcripts.conversation import Conversation


@click.command()
@click.option("--agent", help="Only this agent's sessions.")
@click.option("--scope", default="", help="The scope to export. Default: sessions that have none.")
@click.option("--all-scopes", is_flag=True, help="Every scope, with its responses that have no conversation.")
@click.option("--include-responses", is_flag=True, help="Also responses that have no conversation.")
@click.option("--since", callback=as_time, help="Only sessions active since a time or an age, such as 7d.")
@click.option("--until", callback=as_time, help="Only sessions last active before this.")
@click.option(
    "--messages-only", is_flag=True, help="Leave out turns, calls, pending work and all else in `stored`."
)
@click.option("--store", metavar="URL", help="Read a harness's store instead, as in sqlite:///chat.db.")
def export(store: str | None, scope: str, messages_only: bool, **selection: str | bool | None) -> None:
    """Print sessions as JSONL, with all that they have, for `import` or `replay` to read."""
    if store and (stray := [name for name, value in {"scope": scope, **selection}.items() if value]):
        raise click.UsageError(f"--{stray[0].replace('_', '-')} has no meaning with --store.")
    if scope and selection["all_scopes"]:
        raise click.UsageError("--scope has no meaning with --all-scopes.")
    count = 0
    for conversation in _from_store(store) if store else _from_server(scope, selection, messages_only):
        # As bytes, so that the output is UTF-8 in any locale.
        click.echo(dumps(conversation).encode())
        stored = conversation.get("stored", {})
        count += not (stored.get("part") or (stored.get("hidden") and not conversation["messages"]))
    click.echo(f"Exported {counted(count, 'session')}.", err=True)


def _from_server(scope: str, selection: Json, messages_only: bool) -> Iterator[Json]:
    params = {name: value for name, value in selection.items() if value is not False}
    if messages_only:
        with open_client(scope) as client:
            yield from client.paginate("/v1/export", params=params)
    else:
        with open_transfers() as transfers:
            yield from transfers.export(scope, params)


def _from_store(url: str) -> Iterator[Json]:
    with open_store(url, create=False) as store:
        for session in store.list_sessions():
            # An import signs what it is given, so an edited message must not get that far.
            if store.signer.enabled:
                store.verify(session.session_id)
            yield Conversation(
                id=session.session_id,
                messages=session.messages,
                state=session.state,
                metadata=session.metadata,
            ).to_dict()

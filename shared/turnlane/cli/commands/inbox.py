from datetime import UTC, datetime
from itertools import islice

import click

from turnlane.cli.connection import connect
from turnlane.cli.tables import print_table
from turnlane.client import Client, InboxItem, NotFound
from turnlane.core.jsonio import dumps

_UNITS = (("d", 86_400), ("h", 3600), ("min", 60))


@click.group(invoke_without_command=True)
@click.option("--scope", help="Only this scope. Default: all of the tenant's.")
@click.option("--kind", help="Only items of this kind, such as handover.")
@click.option("--assignee", help="Only the items that this person has.")
@click.option("--unassigned", is_flag=True, help="Only the items that nobody has.")
@click.option("--dismissed", is_flag=True, help="The dismissed items, in place of the open ones.")
@click.option("--limit", type=click.IntRange(1), default=100, show_default=True)
@click.option("--json", "as_json", is_flag=True, help="Print the items as JSON.")
@click.pass_context
def inbox(
    context: click.Context,
    scope: str | None,
    kind: str | None,
    assignee: str | None,
    unassigned: bool,
    dismissed: bool,
    limit: int,
    as_json: bool,
) -> None:
    """Show who is waiting for a person, the longest wait first."""
    if context.invoked_subcommand:
        return
    with connect() as (url, key), Client(url, key, scope=scope or "") as client:
        listed = client.inbox.list(
            kind=kind, assignee=assignee, unassigned=unassigned, dismissed=dismissed, all_scopes=scope is None
        )
        items = list(islice(listed, limit + 1))
    if as_json:
        click.echo(dumps([item.model_dump(mode="json") for item in items[:limit]]))
    elif items:
        headings = ("id", "waited", "kind", "scope", "session", "assignee", "reason")
        print_table(headings, map(_row, items[:limit]))
    else:
        click.echo(
            "No item matches." if kind or assignee or unassigned or dismissed else "Nobody is waiting."
        )
    if len(items) > limit:
        click.echo("There are more. Raise --limit to see them.", err=True)


@inbox.command()
@click.argument("item_id")
@click.argument("name", required=False)
def assign(item_id: str, name: str | None) -> None:
    """Give an item to NAME, or without a name to nobody."""
    with connect() as (url, key), Client(url, key) as client:
        client.inbox.assign(_find(client, item_id), name)
    click.echo(f"{name or 'Nobody'} has it.")


@inbox.command()
@click.argument("item_id")
@click.option("--undo", is_flag=True, help="Put a dismissed item back.")
def dismiss(item_id: str, undo: bool) -> None:
    """Take an item off the list. Its cause does not change."""
    with connect() as (url, key), Client(url, key) as client:
        client.inbox.dismiss(_find(client, item_id, dismissed=undo), not undo)
    click.echo("It is back in the inbox." if undo else "Dismissed.")


def _find(client: Client, item_id: str, dismissed: bool = False) -> InboxItem:
    """Look for an item in every scope, since its id does not say which one it is in."""
    for item in client.inbox.list(all_scopes=True, dismissed=dismissed):
        if item.id == item_id:
            return item
    raise NotFound(
        f"There is no such {'dismissed' if dismissed else 'open'} item. It may have been dealt with."
    )


def _row(item: InboxItem) -> tuple[str, ...]:
    seconds = max((datetime.now(UTC) - item.since).total_seconds(), 0)
    unit, size = next((each for each in _UNITS if seconds >= 2 * each[1]), ("s", 1))
    cells = (item.kind, item.scope or "-", item.session_id, item.assignee or "-", item.reason[:100])
    # A model writes a handover's reason, and a terminal would obey the control characters in it.
    plain = ("".join(each if each.isprintable() else " " for each in cell) for cell in cells)
    return item.id, f"{seconds // size:.0f} {unit}", *plain

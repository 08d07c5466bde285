from itertools import islice
from typing import Any

import click

from turnlane.cli.replay_client import as_time, open_client
from turnlane.cli.tables import print_table
from turnlane.client import AuditEntry
from turnlane.core.jsonio import dumps


@click.command()
@click.option("--scope", default="", help="Only this scope. Default: the whole tenant.")
@click.option("--session", "session_id", help="Only sessions with this id.")
@click.option("--key", "key_id", help="Only what the key with this id has done.")
@click.option("--action", help="Only this action, such as session.erased.")
@click.option("--since", callback=as_time, help="Only since a time or an age, such as 7d.")
@click.option("--limit", type=click.IntRange(1), default=100, show_default=True)
@click.option("--json", "as_json", is_flag=True, help="Print the entries as JSON.")
def audit(scope: str, limit: int, as_json: bool, **wanted: Any) -> None:
    """Show what people and keys have done, newest first."""
    with open_client(scope) as client:
        entries = list(islice(client.audit(**wanted), limit + 1))
    if as_json:
        click.echo(dumps([entry.model_dump(mode="json") for entry in entries[:limit]]))
    elif entries:
        print_table(("at", "action", "key", "target"), map(_row, entries[:limit]))
    else:
        click.echo("No entry matches.")
    if len(entries) > limit:
        click.echo("There are more. Raise --limit to see them.", err=True)


def _row(entry: AuditEntry) -> tuple[str, ...]:
    target = " ".join(f"{name}={dumps(value)}" for name, value in entry.target.items() if value != "")
    return f"{entry.at:%Y-%m-%d %H:%M:%S}Z", entry.action, entry.key_name or entry.key_id, target

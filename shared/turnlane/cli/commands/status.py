import json

import click

from turnlane.cli.connection import connect, server_settings
from turnlane.cli.database import open_database
from turnlane.cli.tables import print_table
from turnlane.config.settings import load_settings
from turnlane.core.jsonio import Json
from turnlane.features.status.reading import installation_status


@click.command()
@click.option("--json", "as_json", is_flag=True)
def status(as_json: bool) -> None:
    """Show the workers, their shards and slots, and the backlog."""
    found = _read_status()
    if as_json:
        click.echo(json.dumps(found, indent=2))
        return
    if found.get("workers"):
        print_table(("worker", "busy slots", "shards", "agents", ""), map(_worker_row, found["workers"]))
    elif "workers" in found:
        click.echo("No worker is alive. Start one with `turnlane worker`.")
    backlog = found["backlog"]
    oldest = f", the oldest for {backlog['oldest_seconds']:.1f} s" if backlog["queued"] else ""
    click.echo(f"Turns: {backlog['running']} running, {backlog['queued']} queued{oldest}")
    if backlog["replay_queued"]:
        click.echo(f"Replay turns queued: {backlog['replay_queued']}")
    if found.get("pending_deliveries"):
        click.echo(f"Callbacks pending: {found['pending_deliveries']}")

    for task in found.get("periodic_tasks") or ():
        if (task["failed_at"] or "") > (task["succeeded_at"] or ""):
            last = (
                f"last succeeded at {task['succeeded_at']}" if task["succeeded_at"] else "has never succeeded"
            )
            click.echo(f"The periodic task {task['name']} is failing with {task['error']}, and {last}.")


def _read_status() -> Json:
    """Read the status, from the database where there is one, since this command matters most when web is down."""
    settings = load_settings()
    # TURNLANE_URL may name another installation than the `up` on this machine.
    settings = settings if settings.url else server_settings()
    if settings.database_url:
        with open_database(settings) as db, db.connect() as connection:
            return installation_status(connection)

    from turnlane.sdk import Client

    with connect() as (url, key), Client(url, key) as client:
        found: Json = client.request("GET", "/v1/status")
        return found


def _worker_row(worker: Json) -> tuple[object, ...]:
    slots = f"{worker['busy_slots']}/{worker['slots']}"
    note = "draining" if worker["draining"] else ""
    return worker["id"], slots, len(worker["shards"]), ", ".join(worker["agents"]), note

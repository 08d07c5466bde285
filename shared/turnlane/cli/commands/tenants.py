import click

from turnlane.cli.connection import server_settings
from turnlane.cli.database import open_database
from turnlane.cli.tables import print_table
from turnlane.features import access


@click.group()
def tenants() -> None:
    """List tenants, and cap their turns in flight."""


@tenants.command(name="list")
def list_tenants() -> None:
    """List tenants and their caps."""
    with open_database(server_settings()) as db, db.connect() as connection:
        found = access.list_tenants(connection)
    print_table(("tenant", "max running"), [(row["name"], row["max_running"] or "no cap") for row in found])


@tenants.command(name="set")
@click.argument("tenant")
@click.option("--max-running", required=True, type=click.IntRange(0, 2**31 - 1), help="0 removes the cap.")
def set_tenant(tenant: str, max_running: int) -> None:
    """Cap how many of a tenant's turns run at once, over all workers."""
    with open_database(server_settings()) as db, db.connect() as connection:
        access.set_max_running(connection, tenant, max_running or None)

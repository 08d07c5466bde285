import click

from turnlane.cli.connection import server_settings
from turnlane.cli.database import audited, open_database
from turnlane.cli.spending import describe_month
from turnlane.cli.tables import dollars, print_table
from turnlane.features.access.tenants import list_tenants, set_max_running
from turnlane.features.usage.budgets import set_budget, spent_this_month


@click.group()
def tenants() -> None:
    """List tenants, and limit their turns in flight and their spending."""


@tenants.command(name="list")
def list_() -> None:
    """List tenants and their limits."""
    with open_database(server_settings()) as db, db.connect() as connection:
        found = [(row, spent_this_month(connection, row["name"])) for row in list_tenants(connection)]
    print_table(
        ("tenant", "max running", "budget", "spent this month", "of which estimated"),
        [
            (
                row["name"],
                row["max_running"] or "no cap",
                dollars(month.budget, "none"),
                dollars(month.spent),
                dollars(month.estimated),
            )
            for row, month in found
        ],
    )


@tenants.command(name="set")
@click.argument("tenant")
@click.option(
    "--max-running",
    type=click.IntRange(0, 2**31 - 1),
    help="Turns at once, over all workers. 0 removes the cap.",
)
@click.option("--budget", type=float, metavar="DOLLARS", help="For each calendar month in UTC. 0 removes it.")
def set_tenant(tenant: str, max_running: int | None, budget: float | None) -> None:
    """Change a tenant's limits. One that is not given stays as it is."""
    if max_running is None and budget is None:
        raise click.UsageError("Give --max-running, --budget or both.")
    if budget is not None and not 0 <= budget <= 1e12:
        raise click.BadParameter("give a number of dollars, such as 250.", param_hint="--budget")
    limits = {"max_running": max_running, "budget": budget}
    with (
        open_database(server_settings()) as db,
        audited("limits.set", tenant, **limits),
        db.transaction() as connection,
    ):
        if max_running is not None:
            set_max_running(connection, tenant, max_running or None)
        if budget is not None:
            set_budget(connection, tenant, budget or None)
        month = spent_this_month(connection, tenant)
    if budget:
        click.echo(describe_month(month))

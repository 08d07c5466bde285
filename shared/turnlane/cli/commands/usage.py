import click

from turnlane.cli.replay_client import as_time, open_client
from turnlane.cli.spending import describe_month
from turnlane.cli.tables import dollars, print_table
from turnlane.core.jsonio import dumps
from turnlane.features.usage.types import GROUPS


@click.command()
@click.option("--group-by", multiple=True, help=f"Any of {', '.join(GROUPS)}. Default: agent,model.")
@click.option("--since", callback=as_time, help="A time or an age, such as 30d. Default: the beginning.")
@click.option("--until", callback=as_time, help="A time or an age.")
@click.option("--scope", default="", help="Only this scope. Default: all of the tenant's.")
@click.option("--json", "as_json", is_flag=True, help="Print the rows as JSON.")
def usage(group_by: tuple[str, ...], since: str | None, until: str | None, scope: str, as_json: bool) -> None:
    """Show turns, tokens and cost."""
    groups = [name.strip() for name in ",".join(group_by or ["agent,model"]).split(",") if name.strip()]
    with open_client(scope) as client:
        rows, month = list(client.usage(groups, since=since, until=until)), client.budget()
    if as_json:
        click.echo(dumps([row.model_dump() for row in rows]))
        return
    print_table(
        (*groups, "turns", "input tokens", "output tokens", "cost"),
        [
            (
                *(getattr(row, name) or "-" for name in groups),
                *(f"{count:,}" for count in (row.turns, row.input_tokens, row.output_tokens)),
                dollars(row.cost),
            )
            for row in rows
        ],
    )
    if unpriced := sum(row.unpriced_calls for row in rows):
        click.echo(
            f"Model calls with no known price, and so in no cost: {unpriced:,}. Give their agent prices."
        )
    click.echo(describe_month(month))

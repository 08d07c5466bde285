from urllib.parse import quote

import click

from turnlane.cli.replay_client import open_client


@click.command()
@click.argument("session")
@click.option("--scope", default="", help="The session's scope.")
def scenario(session: str, scope: str) -> None:
    """Print a stored session as a scenario, to edit and then run with `turnlane test`."""
    with open_client(scope) as client:
        text = client.request("GET", f"/v1/sessions/{quote(session, safe='')}/scenario")["yaml"]
    # As bytes, so that the output is UTF-8 in any locale.
    click.echo(text.encode(), nl=False)

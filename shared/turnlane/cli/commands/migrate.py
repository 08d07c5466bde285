import click

from turnlane.cli.connection import server_settings
from turnlane.cli.database import explaining_failures, open_database
from turnlane.core.signing import Signer
from turnlane.db import migrate as migrations
from turnlane.features.installed import sql_hooks
from turnlane.features.sessions.integrity import note_signing


@click.command()
@click.option(
    "--drop-unused",
    is_flag=True,
    expose_value=False,
    help="Drop other releases' SQL functions (the default).",
)
def migrate() -> None:
    """Create or upgrade the database's tables. Stop an older release first. Safe to repeat."""
    settings = server_settings()
    with explaining_failures():
        migrations.migrate(settings, sql_hooks())
    with open_database(settings) as db:
        note_signing(db, Signer(settings.signing_keys))
    click.echo("The database is up to date.", err=True)

import click

from turnlane.cli.connection import server_settings
from turnlane.cli.database import open_database
from turnlane.core.signing import Signer
from turnlane.db import migrate as migrations
from turnlane.features.sessions.integrity import note_signing


@click.command()
@click.option("--drop-unused", is_flag=True, help="Drop SQL functions that no running process uses.")
def migrate(drop_unused: bool) -> None:
    """Create or upgrade the database's tables. Safe to repeat."""
    settings = server_settings()
    with open_database(settings, migrated=False) as db:
        migrations.migrate(db, drop_unused=drop_unused)
        note_signing(db, Signer(settings.signing_keys))
    click.echo("The database is up to date.", err=True)

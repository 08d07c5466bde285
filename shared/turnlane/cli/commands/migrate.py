import click

from turnlane.cli.connection import server_settings
from turnlane.cli.database import open_database
from turnlane.core.signing import Signer
from turnlane.store import migrate as migrations
from turnlane.store.integrity import note_signing


@click.command()
def migrate() -> None:
    """Create or upgrade the database's tables. Safe to repeat."""
    settings = server_settings()
    with open_database(settings, migrated=False) as db:
        migrations.migrate(db)
        note_signing(db, Signer(settings.signing_keys))
    click.echo("The database is up to date.", err=True)

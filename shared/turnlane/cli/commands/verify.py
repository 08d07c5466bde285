import click

from turnlane.cli import signatures
from turnlane.cli.connection import server_settings
from turnlane.cli.database import open_database
from turnlane.features.sessions.integrity import verify_sessions


@click.command()
@signatures.session_options
def verify(tenant: str | None, scope: str | None, session: str | None) -> None:
    """Check every stored message against its signature."""
    settings = server_settings()
    signer = signatures.require_signer(settings)
    with open_database(settings) as db:
        signatures.report(verify_sessions(db, signer, signatures.chosen(tenant, scope, session)), "Verified")

import click

from turnlane.cli import signatures
from turnlane.cli.connection import server_settings
from turnlane.cli.database import audited, open_database
from turnlane.core.ids import DEFAULT_TENANT
from turnlane.features.sessions.integrity import sign_sessions


@click.command()
@signatures.session_options
@click.option("--trust", is_flag=True, help="Accept a damaged session as it now is. Needs --session.")
def sign(tenant: str | None, scope: str | None, session: str | None, trust: bool) -> None:
    """Sign with the first key all that is unsigned or signed by an older one."""
    if trust and session is None:
        raise click.UsageError("--trust makes edited messages genuine, so name one session with --session.")
    settings = server_settings()
    signer = signatures.require_signer(settings)
    about = {"scope": scope, "session_id": session}
    entry = audited("history.trusted" if trust else "history.signed", tenant or DEFAULT_TENANT, **about)
    with open_database(settings) as db, entry:
        chosen = signatures.chosen(tenant, scope, session)
        signatures.report(sign_sessions(db, signer, chosen, trust=trust), "Signed")

from collections.abc import Iterator

import click

from turnlane.cli import signatures
from turnlane.cli.connection import server_settings
from turnlane.cli.database import audited, open_database
from turnlane.features.sessions.integrity import Checked, sign_sessions, tenants_of


@click.command()
@signatures.session_options
@click.option("--trust", is_flag=True, help="Accept a damaged session as it now is. Needs --session.")
def sign(tenant: str | None, scope: str | None, session: str | None, trust: bool) -> None:
    """Sign with the first key all that is unsigned or signed by an older one."""
    if trust and session is None:
        raise click.UsageError("--trust makes edited messages genuine, so name one session with --session.")
    settings = server_settings()
    signer = signatures.require_signer(settings)
    action, chosen = (
        "history.trusted" if trust else "history.signed",
        signatures.chosen(tenant, scope, session),
    )
    with open_database(settings) as db:

        def signed() -> Iterator[Checked]:
            for name in tenants_of(db, chosen):
                with audited(action, name, scope=scope, session_id=session):
                    yield from sign_sessions(db, signer, chosen | {"tenant": name}, trust=trust)

        signatures.report(signed(), "Signed")

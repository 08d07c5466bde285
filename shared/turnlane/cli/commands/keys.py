import json
import time

import click

from turnlane.cli.connection import server_settings
from turnlane.cli.database import audited, open_database
from turnlane.cli.tables import print_table
from turnlane.core.errors import ConfigError
from turnlane.core.ids import DEFAULT_TENANT, new_id
from turnlane.core.roles import Role
from turnlane.core.sent import iso
from turnlane.features.access.keys import CACHE_SECONDS, create_key, find_key, list_keys, revoke_key
from turnlane.features.access.tenants import rotate_webhook_secret, webhook_secrets


@click.group()
def keys() -> None:
    """Make, list and revoke API keys, and show webhook secrets."""


@keys.command()
@click.option("--tenant", default=DEFAULT_TENANT, show_default=True, help="Created with its first key.")
@click.option("--operator", is_flag=True, help="The key may also see the whole installation's status.")
@click.option(
    "--role",
    type=click.Choice([role.value for role in Role]),
    default="full",
    show_default=True,
    help="read changes nothing. support also pauses, replies, retries, cancels, resends and decides approvals.",
)
@click.option("--name", help="A note to tell it from the others.")
def create(tenant: str, operator: bool, role: str, name: str | None) -> None:
    """Print a new key. It cannot be shown again."""
    about = {"id": (key_id := new_id("key")), "role": role, "operator": operator}
    with (
        open_database(server_settings()) as db,
        audited("key.created", tenant, **about),
        db.transaction() as connection,
    ):
        key = create_key(connection, key_id, tenant, operator=operator, name=name, role=Role(role))
    click.echo(key)


@keys.command(name="list")
@click.option("--tenant")
@click.option("--json", "as_json", is_flag=True)
def list_(tenant: str | None, as_json: bool) -> None:
    """List keys, without the keys themselves."""
    with open_database(server_settings()) as db, db.connect() as connection:
        found = list_keys(connection, tenant)
    if as_json:
        click.echo(json.dumps(found, default=iso))
        return
    rows = [
        (
            key["id"],
            key["tenant"],
            f"...{key['last_four']}",
            key["name"],
            _kind(key["operator"], key["revoked_at"]),
            key["role"],
        )
        for key in found
    ]
    print_table(("id", "tenant", "key", "name", "kind", "role"), rows)


@keys.command()
@click.argument("id_or_key")
def revoke(id_or_key: str) -> None:
    """Revoke a key, named by its id or given whole."""
    with open_database(server_settings()) as db:
        with db.connect() as connection:
            key = find_key(connection, id_or_key)
        with audited("key.revoked", key.tenant, id=key.id), db.transaction() as connection:
            revoke_key(connection, key.id)
    # Wait until no web process still trusts the key.
    time.sleep(CACHE_SECONDS)
    click.echo("Revoked.", err=True)


@keys.command()
@click.option("--tenant", default=DEFAULT_TENANT, show_default=True)
@click.option("--rotate", is_flag=True, help="Make a new one. For a day callbacks are signed with both.")
def secret(tenant: str, rotate: bool) -> None:
    """Print the secret that signs a tenant's callbacks."""
    settings = server_settings()
    if tenant == DEFAULT_TENANT and settings.webhook_secret:
        if rotate:
            raise ConfigError(
                "This tenant's secret is TURNLANE_WEBHOOK_SECRET. Change it there, or unset it."
            )
        click.echo(settings.webhook_secret)
        return
    with open_database(settings) as db:
        if rotate:
            with audited("webhook_secret.rotated", tenant), db.transaction() as connection:
                rotate_webhook_secret(connection, tenant)
        with db.connect() as connection:
            click.echo(webhook_secrets(connection, tenant)[0])


def _kind(operator: bool, revoked_at: object) -> str:
    return "revoked" if revoked_at else "operator" if operator else "tenant"

"""What `turnlane verify` and `turnlane sign` share."""

import json
import sys
from collections.abc import Callable, Iterable
from typing import Any

import click

from turnlane.config.settings import Settings
from turnlane.core.errors import ConfigError
from turnlane.core.signing import Signer
from turnlane.features.sessions.integrity import Checked


def session_options(command: Callable[..., None]) -> Callable[..., Any]:
    for name in ("session", "scope", "tenant"):
        command = click.option(f"--{name}", help=f"Only this {name}.")(command)
    return command


def chosen(tenant: str | None, scope: str | None, session: str | None) -> dict[str, str]:
    wanted = {"tenant": tenant, "scope": scope, "id": session}
    return {name: value for name, value in wanted.items() if value is not None}


def require_signer(settings: Settings) -> Signer:
    if not settings.signing_keys:
        raise ConfigError("TURNLANE_SIGNING_KEYS is not set. Set it to the keys that the servers use.")
    return Signer(settings.signing_keys)


def report(results: Iterable[Checked], verb: str) -> None:
    """Name each damaged session on stdout, and exit 1 if there is any."""
    count = messages = damaged = 0
    for session, checked, problem in results:
        count, messages = count + 1, messages + checked
        if problem:
            damaged += 1
            tenant, scope, session_id = (json.dumps(part, ensure_ascii=False) for part in session)
            click.echo(f"tenant {tenant}, scope {scope}, session {session_id}: {problem}")
    click.echo(f"{verb} {messages} messages in {count} sessions. Damaged sessions: {damaged}.", err=True)
    if damaged:
        sys.exit(1)

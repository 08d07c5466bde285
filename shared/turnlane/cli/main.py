"""The `turnlane` command. Each subcommand is imported only when it is used."""

import importlib
import os
import sys
from typing import Any

import click

from turnlane.config.settings import unknown_variables
from turnlane.core.errors import ConfigError, InvalidRequest, NotFound, TurnlaneError
from turnlane.process.garbage import collect_rarely

# Each is the click command of the same name in turnlane.cli.commands.NAME (`import` is `import_`).
_COMMANDS = (
    "up",
    "web",
    "worker",
    "migrate",
    "chat",
    "keys",
    "tenants",
    "status",
    "doctor",
    "inbox",
    "audit",
    "usage",
    "replay",
    "test",
    "scenario",
    "rollout",
    "channels",
    "import",
    "export",
    "convert",
    "verify",
    "sign",
)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        name = "import_" if cmd_name == "import" else cmd_name
        command: click.Command = getattr(importlib.import_module(f"turnlane.cli.commands.{name}"), name)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        collect_rarely()
        _warn_of_unknown_variables()
        try:
            return super().invoke(ctx)
        except TurnlaneError as error:
            click.echo(f"Error: {error.message}", err=True)
            sys.exit(2 if isinstance(error, ConfigError | InvalidRequest | NotFound) else 1)


def _warn_of_unknown_variables() -> None:
    """Warn of mistyped settings once, and not again in each process that `turnlane up` starts."""
    if "_TURNLANE_WARNED" not in os.environ:
        for name, nearest in unknown_variables(os.environ).items():
            click.echo(f"Warning: {name} is not a setting, and is ignored. Did you mean {nearest}?", err=True)
            os.environ["_TURNLANE_WARNED"] = "1"


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="turnlane")
def main() -> None:
    """Durable memory and a queue for any chat agent."""

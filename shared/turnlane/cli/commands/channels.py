import click

from turnlane.cli.connection import server_settings
from turnlane.config.agents_file import load_config
from turnlane.core.errors import ConfigError
from turnlane.core.validation import suggest
from turnlane.features.channels.configured import OpenChannel, load_adapter
from turnlane.features.channels.events import PlatformError


@click.group()
def channels() -> None:
    """Set up Telegram, WhatsApp, Slack and other channels."""


@channels.command()
@click.argument("name")
@click.option("--url", default="https://YOUR-HOST", help="The public address of Turnlane's web process.")
def check(name: str, url: str) -> None:
    """Try a channel's credentials, and say what to enter on its platform."""
    config = load_config(server_settings().config)
    if name not in config.channels:
        raise ConfigError(
            f'There is no channel "{name}" in the agents file. {suggest(name, config.channels)}'
        )
    channel = OpenChannel(name, load_adapter(config, name))
    try:
        for line in channel.adapter.check(f"{url.rstrip('/')}/channels/{name}"):
            click.echo(channel.without_secrets(line))
    except PlatformError as error:
        raise click.ClickException(channel.without_secrets(error.message)) from None

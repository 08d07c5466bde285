import click

from turnlane.cli.connection import server_settings
from turnlane.config.agents_file import load_config
from turnlane.config.callback_addresses import CallbackAddresses


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True)
@click.option("--port", default=8750, show_default=True, type=click.IntRange(0, 65535))
@click.option(
    "--processes", default=1, show_default=True, type=click.IntRange(1), help="One for each core to use."
)
def web(host: str, port: int, processes: int) -> None:
    """Serve the HTTP API and the console."""
    from turnlane.features.channels.configured import Channels
    from turnlane.features.files.objects import check_store
    from turnlane.web.server import WebServer

    settings = server_settings()
    settings.require_database_url()
    settings.require_redis_url()
    config = load_config(settings.config)
    CallbackAddresses(settings.callback_allow).check_agents(config)
    Channels(config)
    check_store(settings)
    WebServer(settings, config, host, port, processes).run()

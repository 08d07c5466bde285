"""`turnlane up`: the whole of Turnlane on one machine."""

import click

from turnlane.cli.embedded.installation import run_installation
from turnlane.config.settings import load_settings
from turnlane.process.logs import configure_logging


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), default=8750, show_default=True, help="0 picks one.")
@click.option("--workers", type=click.IntRange(0, 64), default=1, show_default=True, help="Worker processes.")
@click.option(
    "--concurrency", type=click.IntRange(1), default=256, show_default=True, help="Turns at once per worker."
)
@click.option("--reload", is_flag=True, help="Restart web and workers when the agents or their code change.")
@click.option("--quiet", is_flag=True, help="Do not print the URL and the key.")
def up(port: int, workers: int, concurrency: int, reload: bool, quiet: bool) -> None:
    """Run everything on this machine, until Ctrl-C.

    Migrates, then runs web and workers and restarts them when they die. Where TURNLANE_DATABASE_URL or
    TURNLANE_REDIS_URL is unset, it also runs that server, in TURNLANE_DATA_DIR (default ./.turnlane).
    """
    settings = load_settings()
    if "log_format" not in settings.model_fields_set:
        settings = settings.model_copy(update={"log_format": "text"})
    configure_logging(settings)
    run_installation(settings, port, workers, concurrency, reload, quiet)

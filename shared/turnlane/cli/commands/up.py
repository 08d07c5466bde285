"""`turnlane up`: the whole of Turnlane on one machine."""

from functools import partial
from pathlib import Path

import click

from turnlane.cli.embedded.installation import run_installation
from turnlane.core.logs import configure_logging
from turnlane.core.running import RunningUp, data_folder
from turnlane.core.settings import load_settings


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), default=8750, show_default=True, help="0 picks one.")
@click.option("--workers", type=click.IntRange(0, 64), default=1, show_default=True, help="Worker processes.")
@click.option(
    "--concurrency", type=click.IntRange(1), default=256, show_default=True, help="Turns at once per worker."
)
@click.option("--quiet", is_flag=True, help="Do not print the URL and the key.")
def up(port: int, workers: int, concurrency: int, quiet: bool) -> None:
    """Run everything on this machine, until Ctrl-C.

    Migrates, then runs web and workers and restarts them when they die. Where TURNLANE_DATABASE_URL or
    TURNLANE_REDIS_URL is unset, it also runs that server, in TURNLANE_DATA_DIR (default ./.turnlane).
    """
    settings = load_settings()
    if "log_format" not in settings.model_fields_set:
        settings = settings.model_copy(update={"log_format": "text"})
    configure_logging(settings)
    announce = partial(_announce, data_folder(settings), bool(settings.operator_key))
    run_installation(settings, port, workers, concurrency, (lambda _: None) if quiet else announce)


def _announce(folder: Path, key_was_given: bool, running: RunningUp) -> None:
    # Whoever sets the key has it already, and may be sending this output to a log.
    key = "$TURNLANE_OPERATOR_KEY" if key_was_given else running.api_key
    console = f"{running.url}/console" + ("" if key_was_given else f"#key={key}")
    click.echo(
        f"""
Turnlane is up. Ctrl-C stops it.

  URL      {running.url}
  Key      {key}
  Console  {console}
  Data     {folder}

Send a message with `turnlane chat`, or:

  curl '{running.url}/v1/sessions/demo/turns?wait=30' -H "Authorization: Bearer {key}" \
-H 'Content-Type: application/json' -d '{{"input": "我叫李明"}}'
"""
    )

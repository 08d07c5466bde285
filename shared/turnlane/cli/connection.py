"""How commands find the installation they work on."""

import os
import signal
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import click

from turnlane.cli.embedded.child import Child, turnlane_command
from turnlane.cli.embedded.folders import make_data_folder
from turnlane.cli.embedded.orphans import OrphanGuard
from turnlane.client.running import find_running_up, find_server
from turnlane.config.settings import Settings, load_settings
from turnlane.core.errors import ConfigError, Unavailable

# Whether a command starts a server if none is running. An "empty" one has none of the usual data, and keeps none.
Start = bool | Literal["empty"]


def server_settings() -> Settings:
    """The environment's settings, with what it leaves unset taken from the running `up`, if there is one."""
    settings = load_settings()
    up = find_running_up(settings)
    # Another database is another installation: it must get neither this one's Redis nor its key.
    if up is None or settings.database_url not in (None, up.database_url):
        return settings
    return settings.model_copy(
        update={
            "database_url": up.database_url,
            "redis_url": settings.redis_url or up.redis_url,
            "config": settings.config or up.config,
            "operator_key": settings.operator_key or up.api_key,
            "webhook_secret": settings.webhook_secret or up.webhook_secret,
        }
    )


@contextmanager
def connect(start: Start = False) -> Iterator[tuple[str, str]]:
    """A server's URL and an API key. With `start` and no server, runs one for the length of the block."""
    settings = load_settings()
    if start and not settings.url and not find_running_up(settings):
        with _empty_up(settings) if start == "empty" else _own_up(settings, dict(os.environ)) as server:
            yield server
    else:
        yield find_server(settings)


@contextmanager
def _empty_up(settings: Settings) -> Iterator[tuple[str, str]]:
    """Run a server on a temporary folder.

    On the usual data, its workers would also run the turns, schedules and callbacks that wait there.
    """
    of_another = {f"TURNLANE_{name}" for name in ("DATABASE_URL", "REDIS_URL", "API_KEY")}
    env = {name: value for name, value in os.environ.items() if name.upper() not in of_another}
    with tempfile.TemporaryDirectory(prefix="turnlane-") as folder:
        own = settings.model_copy(update={"data_dir": Path(folder), "api_key": None})
        with _own_up(own, env | {"TURNLANE_DATA_DIR": folder}) as server:
            yield server


@contextmanager
def _own_up(settings: Settings, env: dict[str, str]) -> Iterator[tuple[str, str]]:
    folder = make_data_folder(settings)
    click.echo(f"No server is running. Starting one on {folder} for this command.", err=True)
    log = folder / "up.log"
    log.unlink(missing_ok=True)
    with OrphanGuard(folder) as guard:
        up = Child("turnlane up", turnlane_command("up", "--port", 0, "--quiet"), log, env=env)
        try:
            guard.add(up, signal.SIGTERM)
            try:
                up.wait_until(lambda: find_running_up(settings) is not None, timeout=900)
            except Unavailable:
                if up.exit_code == 2:
                    raise ConfigError(up.log().strip().removeprefix("Error: ")) from None
                raise
            yield find_server(settings)
        finally:
            up.stop(settings.stopping_seconds + 45)

"""The record that `turnlane up` keeps in its data folder, so that commands and clients can find it."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import psutil
from pydantic import BaseModel, Field, ValidationError

from turnlane.client.environment import ClientSettings
from turnlane.core.errors import ConfigError
from turnlane.core.urls import is_http_url


class ProcessId(NamedTuple):
    """A pid and its start time: a pid alone may since have gone to another process."""

    pid: int
    started: float

    @classmethod
    def of(cls, pid: int) -> "ProcessId":
        # On Linux, create_time() moves whenever the clock is set. The time since boot does not.
        return cls(pid, psutil.Process(pid).create_time() - (psutil.boot_time() if psutil.LINUX else 0))

    def is_alive(self) -> bool:
        with suppress(psutil.Error):
            same = abs(ProcessId.of(self.pid).started - self.started) < 0.005
            return same and psutil.Process(self.pid).status() != psutil.STATUS_ZOMBIE
        return False


class RunningUp(BaseModel):
    version: int = 1
    process: ProcessId
    url: str
    api_key: str = Field(repr=False)
    database_url: str = Field(repr=False)
    redis_url: str = Field(repr=False)
    config: Path | None
    webhook_secret: str | None = Field(None, repr=False)


def data_folder(settings: ClientSettings) -> Path:
    return (settings.data_dir or Path(".turnlane")).expanduser().resolve()


def record_path(folder: Path) -> Path:
    return folder / "up.json"


def find_running_up(settings: ClientSettings) -> RunningUp | None:
    try:
        record = RunningUp.model_validate_json(record_path(data_folder(settings)).read_bytes())
    except (OSError, ValidationError):
        return None
    return record if record.process.is_alive() else None


def find_server(
    settings: ClientSettings, url: str | None = None, api_key: str | None = None
) -> tuple[str, str]:
    """Return the URL and key for a client: as given, else from the environment, else the running `up`'s."""
    url, api_key = url or settings.url, api_key or settings.api_key
    up = None if url and api_key else find_running_up(settings)
    if not url:
        if up is None:
            raise ConfigError(
                f"No `turnlane up` is running on {data_folder(settings)}. Start one, or set TURNLANE_URL."
            )
        url = up.url
    if not is_http_url(url):
        raise ConfigError("The server's URL (TURNLANE_URL) must look like http://127.0.0.1:8750.")
    # This machine's operator key must not travel to whichever server a URL names.
    if not api_key and up and urlsplit(url).hostname in ("127.0.0.1", "localhost", "::1"):
        api_key = up.api_key
    if not api_key:
        raise ConfigError("There is no API key. Set TURNLANE_API_KEY to one from `turnlane keys create`.")
    return url.rstrip("/"), api_key.strip()


def write_private(path: Path, value: object) -> None:
    """Replace `path` with JSON that only its owner can read. A crash leaves the old file or the new."""
    draft = path.with_name(f"{path.name}.new")
    with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
        json.dump(value, file)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)

"""What the replay, import and export commands say to the server."""

import json
import re
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from typing import Any
from urllib.parse import quote

import click
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from turnlane.cli.connection import Start, connect
from turnlane.core.errors import ConfigError, InvalidRequest
from turnlane.core.jsonio import Json
from turnlane.sdk import Client

# Far under the server's 20 MiB, so that no one request keeps it from live turns for long.
_BATCH_BYTES = 2**19
_UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


@contextmanager
def open_client(scope: str, *, start: Start = False) -> Iterator[Client]:
    # Copying many stored sessions takes minutes, and a server that restarts should not end a long wait.
    with (
        connect(start=start) as (url, key),
        Client(url, key, scope=scope, timeout=600, retry_seconds=10) as client,
    ):
        yield client


def check_agent(name: str | None) -> None:
    """Check for a dry run that the server has the agent.

    A dry run starts no server, so with none running nothing is checked.
    """
    if name:
        with suppress(ConfigError), open_client("") as client:
            client.request("GET", f"/v1/models/{quote(name, safe='')}")


def post(client: Client, path: str, body: Json | None = None) -> Json:
    """Post to a route that is safe to repeat. The idempotency key tells the client that it may retry."""
    answer: Json = client.request("POST", path, json=body or {}, idempotency_key=secrets.token_urlsafe(18))
    return answer


def replay_path(replay_id: str, rest: str = "") -> str:
    return f"/v1/replays/{quote(replay_id, safe='')}{rest}"


def replay_id_of(client: Client, given: str) -> str:
    if given != "last":
        return given
    newest = client.request("GET", "/v1/replays", params={"order": "desc", "limit": 1})["last_id"]
    if newest is None:
        raise InvalidRequest("There is no replay in this scope yet.")
    return str(newest)


def batches(items: Iterable[Json], most: int = 1000) -> Iterator[list[Json]]:
    batch: list[Json] = []
    size = 0
    for item in items:
        item_size = len(json.dumps(item))
        if batch and (size + item_size > _BATCH_BYTES or len(batch) == most):
            yield batch
            batch, size = [], 0
        batch.append(item)
        size += item_size
    if batch:
        yield batch


def progress_bar() -> Progress:
    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    return Progress(*columns, console=console, transient=True, disable=not console.is_terminal)


def as_time(_context: click.Context, _option: click.Parameter, text: str | None) -> Any:
    """A flag's ISO 8601 time (UTC unless it says otherwise) or age, as the API takes it."""
    if text is None:
        return None
    try:
        if age := re.fullmatch(r"(\d+)([mhdw])", text.strip()):
            return (datetime.now(UTC) - timedelta(**{_UNITS[age[2]]: int(age[1])})).isoformat()
        time = datetime.fromisoformat(text.strip())
    except (ValueError, OverflowError):
        raise click.BadParameter(
            "give a time such as 2025-06-30 or 2025-06-30T14:00Z, or an age such as 7d."
        ) from None
    return (time if time.tzinfo else time.replace(tzinfo=UTC)).isoformat()

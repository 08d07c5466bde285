"""Starting a replay on the server and following it."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

import click

from turnlane.cli.replay_client import batches, post, progress_bar, replay_path
from turnlane.core.errors import TurnlaneError, Unavailable
from turnlane.core.jsonio import Json
from turnlane.sdk import Client

_OUTAGE_SECONDS = 300
_QUIET_SECONDS = 15
_REASONS = {
    "no_worker": "No worker has the agent. Start one with `turnlane worker`.",
    "retry": "Turns are being retried.",
    "rate_limit": "Turns are waiting for the agent's requests_per_minute.",
    "judge": "The judge is reading the changed replies.",
}


def upload(client: Client, settings: Json, conversations: Iterable[Json], count: int | None = None) -> Json:
    """Send conversations as a new replay, and start it. Nothing runs until every conversation has arrived."""
    with drafting(client, settings) as replay, progress_bar() as progress:
        task, sent = progress.add_task("Sending", total=count), 0
        for batch in batches(conversations):
            post(
                client, replay_path(replay["id"], "/conversations"), {"offset": sent, "conversations": batch}
            )
            sent += len(batch)
            progress.update(task, completed=sent)
    return post(client, replay_path(replay["id"], "/start"))


@contextmanager
def drafting(client: Client, settings: Json) -> Iterator[Json]:
    """A new draft, which is erased if it cannot be filled."""
    replay = post(client, "/v1/replays", settings | {"start": False})
    try:
        yield replay
    except BaseException:
        discard(client, replay)
        raise


def discard(client: Client, replay: Json) -> None:
    # If this fails too, the server erases it in time.
    with suppress(TurnlaneError):
        client.request("DELETE", replay_path(replay["id"]))


def follow(client: Client, replay: Json, label: str = "Replaying") -> Json:
    """Show a replay's progress until it has ended, and return it."""
    began = said_at = time.monotonic()
    said: set[str] = set()
    with progress_bar() as progress:
        task = progress.add_task(label, total=replay["turns"])
        while replay["finished_at"] is None:
            time.sleep(min(0.05 + (time.monotonic() - began) / 20, 0.5))
            replay = _read_through_outage(client, replay["id"])
            if (why := replay.get("waiting_for")) in _REASONS and why not in said:
                said.add(why)
                error = (replay["last_error"] or {}).get("message", "")
                click.echo(f"{_REASONS[why]} {error}".strip(), err=True)
            done, failed = replay["completed"] + replay["failed"], replay["failed"]
            progress.update(
                task,
                total=replay["turns"],
                completed=done,
                description=f"{label} ({failed:,} failed)" if failed else label,
            )
            if progress.disable and time.monotonic() - said_at > _QUIET_SECONDS:
                said_at = time.monotonic()
                click.echo(f"{label}: {done:,} of {replay['turns']:,} turns, {failed:,} failed.", err=True)
    return replay


def results(client: Client, replay_id: str) -> Iterator[Json]:
    return client.paginate(replay_path(replay_id, "/results"), params={"limit": 1000})


def _read_through_outage(client: Client, replay_id: str) -> Json:
    deadline = time.monotonic() + _OUTAGE_SECONDS
    while True:
        try:
            replay: Json = client.request("GET", replay_path(replay_id))
            return replay
        except Unavailable as error:
            if time.monotonic() > deadline:
                raise
            click.echo(f"{error.message} Still trying.", err=True)
            time.sleep(1)

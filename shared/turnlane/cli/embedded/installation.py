"""Everything that `turnlane up` runs on one data folder, started in order."""

import json
import os
import secrets
import socket
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from http.client import HTTPConnection, HTTPException
from pathlib import Path

import click
from filelock import FileLock, Timeout

from turnlane.cli.embedded.child import Child, turnlane_command
from turnlane.cli.embedded.folders import make_data_folder
from turnlane.cli.embedded.orphans import OrphanGuard, stop_orphans
from turnlane.cli.embedded.postgres import Postgres
from turnlane.cli.embedded.redis import Redis
from turnlane.cli.embedded.reload import reload_forever, watch_agents
from turnlane.cli.embedded.supervisor import StopRequested, Supervisor
from turnlane.client.running import ProcessId, RunningUp, find_running_up, record_path, write_private
from turnlane.config.agents_file import DEFAULT_PATH, load_config
from turnlane.config.settings import Settings
from turnlane.core.errors import ConfigError

HOST = "127.0.0.1"


def run_installation(
    settings: Settings, port: int, workers: int, concurrency: int, reload: bool, quiet: bool
) -> None:
    """Start everything, and keep it running. Returns after a signal, with every process stopped."""
    load_config(settings.config)
    folder = make_data_folder(settings)
    with _only_up(folder, settings), suppress(StopRequested):
        stop_orphans(folder)
        port = _available(port)
        postgres = None if settings.database_url else Postgres(folder)
        redis = None if settings.redis_url else Redis(folder)
        config = settings.config or (DEFAULT_PATH if DEFAULT_PATH.exists() else None)
        up = RunningUp(
            process=ProcessId.of(os.getpid()),
            url=f"http://{HOST}:{port}",
            api_key=settings.operator_key or _kept_key(folder, "operator", "tl_"),
            database_url=postgres.url() if postgres else settings.require_database_url(),
            redis_url=redis.url() if redis else settings.require_redis_url(),
            config=config and config.absolute(),
            webhook_secret=settings.webhook_secret,
        )
        encryption_keys = ",".join(settings.encryption_keys) or _kept_key(folder, "encryption")
        role = partial(_role, up, folder, encryption_keys)
        changes = watch_agents((config or DEFAULT_PATH).resolve())
        if reload:
            next(changes)  # Starts the watch now, so that a save during start-up is not missed.

        with OrphanGuard(folder) as guard, Supervisor(guard, settings.stopping_seconds) as supervisor:
            check = supervisor.run_once(role("worker", "--check-config"))
            servers = [server for server in (redis, postgres) if server]
            for server in servers:
                supervisor.keep_running(server.spawn, is_server=True)
            supervisor.wait_until(lambda: all(server.is_ready() for server in servers))
            if postgres:
                postgres.create_database()
            supervisor.finish(supervisor.run_once(role("migrate")))
            supervisor.finish(check)

            supervisor.keep_running(role("web", "--host", HOST, "--port", port))
            for _ in range(workers):
                supervisor.keep_running(role("worker", "--concurrency", concurrency))
            supervisor.wait_until(lambda: _accepts_turns(port))

            write_private(record_path(folder), up.model_dump(mode="json"))
            try:
                if not quiet:
                    _announce(up, folder, key_was_given=bool(settings.operator_key))
                if reload:
                    reload_forever(supervisor, changes, role("worker", "--check-config"))
                supervisor.run_forever()
            finally:
                record_path(folder).unlink(missing_ok=True)


@contextmanager
def _only_up(folder: Path, settings: Settings) -> Iterator[None]:
    try:
        held = FileLock(folder / "up.lock").acquire(timeout=0.5)
    except Timeout:
        other = find_running_up(settings)
        where = f"at {other.url} (pid {other.process.pid})" if other else "and is starting or stopping"
        raise ConfigError(
            f"`turnlane up` is already running on {folder} {where}. "
            "Use that one, stop it, or set TURNLANE_DATA_DIR to another folder."
        ) from None
    with held:
        yield


def _available(port: int) -> int:
    try:
        with socket.create_server((HOST, port)) as listener:
            return int(listener.getsockname()[1])
    except OSError as error:
        reason = os.strerror(error.errno or 0).lower()
        raise ConfigError(f"Cannot listen on port {port}: {reason}. Choose another with --port.") from None


def _kept_key(folder: Path, kind: str, prefix: str = "") -> str:
    path = folder / f"{kind}-key.json"
    if not path.exists():
        write_private(path, {"version": 1, "key": prefix + secrets.token_hex(32)})
    try:
        return str(json.loads(path.read_bytes())["key"])
    except (ValueError, KeyError, TypeError):
        raise ConfigError(f"{path} is damaged. Delete it to get a new {kind} key.") from None


def _role(
    up: RunningUp, folder: Path, encryption_keys: str, name: str, *arguments: object
) -> Callable[[], Child]:
    environment = os.environ | {
        "TURNLANE_DATABASE_URL": up.database_url,
        "TURNLANE_REDIS_URL": up.redis_url,
        "TURNLANE_OPERATOR_KEY": up.api_key,
        "TURNLANE_ENCRYPTION_KEYS": encryption_keys,
        "TURNLANE_DATA_DIR": str(folder),
        "TURNLANE_LOG_FORMAT": os.environ.get("TURNLANE_LOG_FORMAT") or "text",
    }
    return lambda: Child(f"turnlane {name}", turnlane_command(name, *arguments), env=environment)


def _accepts_turns(port: int) -> bool:
    with suppress(OSError, HTTPException), closing(HTTPConnection(HOST, port, timeout=5)) as connection:
        connection.request("GET", "/readyz")
        return connection.getresponse().status == 200
    return False


def _announce(up: RunningUp, folder: Path, key_was_given: bool) -> None:
    # Whoever sets the key has it already, and may be sending this output to a log.
    key = "$TURNLANE_OPERATOR_KEY" if key_was_given else up.api_key
    console = f"{up.url}/console" + ("" if key_was_given else f"#key={key}")
    click.echo(
        f"""
Turnlane is up. Ctrl-C stops it.

  URL      {up.url}
  Key      {key}
  Console  {console}
  Data     {folder}

Send a message with `turnlane chat`, or:

  curl '{up.url}/v1/sessions/demo/turns?wait=30' -H "Authorization: Bearer {key}" \
-H 'Content-Type: application/json' -d '{{"input": "我叫李明"}}'
"""
    )

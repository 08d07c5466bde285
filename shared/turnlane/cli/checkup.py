"""The checks of `turnlane doctor`. They change nothing, and run no turn."""

import os
import socket
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import NamedTuple
from urllib.parse import urlsplit

import httpx2
import redis

from turnlane.bus.connection import connect, refuse_cluster
from turnlane.cli.connection import server_settings
from turnlane.cli.database import explaining_failures
from turnlane.cli.versions import agent_version
from turnlane.client.running import find_running_up
from turnlane.config.agents import AgUiAgent, Config, ModelAgent, built_in_agents
from turnlane.config.agents_file import load_config
from turnlane.config.callback_addresses import CallbackAddresses
from turnlane.config.settings import Settings, unknown_variables
from turnlane.core.errors import ConfigError, TurnlaneError
from turnlane.core.jsonio import Json
from turnlane.db.pool import Database
from turnlane.engines.imports import Importer
from turnlane.engines.loading import load_agent
from turnlane.engines.run import AgentRunner
from turnlane.features.channels.configured import OpenChannel, load_adapter
from turnlane.features.channels.events import PlatformError
from turnlane.features.files.objects import check_store
from turnlane.features.files.transcribing import check_transcribers
from turnlane.features.status.reading import installation_status
from turnlane.queue.workers import served_versions


class Finding(NamedTuple):
    subject: str
    is_well: bool
    text: str


class Checkup:
    """Each check returns what it found, or raises an error that says how to mend it."""

    def __init__(self) -> None:
        self._settings: Settings | None = None
        self._config = Config(agents={})
        # As PostgreSQL has them, if it can be read.
        self._status: Json | None = None
        self._versions: dict[str, list[str]] = {}

    def findings(self) -> Iterator[Finding]:
        yield _try("settings", self._check_settings)
        if not (settings := self._settings):
            return
        yield _try("agents file", partial(self._check_file, settings))
        yield _try("PostgreSQL", partial(self._check_postgres, settings))
        yield _try("Redis", partial(_check_redis, settings))
        if url := settings.url or ((up := find_running_up(settings)) and up.url):
            yield _try("web", partial(_check_web, url))
        if self._status:
            yield _try("workers", partial(_check_workers, self._status))
        for name, agent in self._config.agents.items():
            if agent != built_in_agents().get(name):
                yield _try(f"agent {name}", partial(self._check_agent, name))
        for name in self._config.channels:
            yield _try(f"channel {name}", partial(self._check_channel, name))

    def _check_settings(self) -> str:
        self._settings = server_settings()
        for name, nearest in unknown_variables(os.environ).items():
            raise ConfigError(f"{name} is not a setting. Did you mean {nearest}?")
        check_store(self._settings)
        return "They are valid."

    def _check_file(self, settings: Settings) -> str:
        config = self._config = load_config(settings.config)
        CallbackAddresses(settings.callback_allow).check_agents(config)
        check_transcribers(config)
        if config.default_agent:
            return f'A message that names no agent goes to "{config.default_agent}".'
        return "A new session must name its agent, since there is no default_agent."

    def _check_postgres(self, settings: Settings) -> str:
        with explaining_failures(), closing(Database(settings, connections=2)) as db:
            db.check_usable()
            db.check_writable()
            with db.connect() as connection:
                self._status, self._versions = installation_status(connection), served_versions(connection)
        return "It is migrated, and takes writes."

    def _check_agent(self, name: str) -> str:
        config, agent = self._config, self._config.agents[name]
        load_agent(name, config, Importer(config.folder, {}), AgentRunner(replace(config, agents={})).run)
        version = agent_version(config, name)
        if self._status and self._status["workers"] and self._versions.get(name) != [version]:
            how = "another version of it" if name in self._versions else "no such agent"
            raise ConfigError(f"It loads, but the workers have {how}. Restart them with these files.")
        url = (
            agent.url
            if isinstance(agent, AgUiAgent)
            else agent.base_url
            if isinstance(agent, ModelAgent)
            else None
        )
        if url:
            _check_listens(url)
        return f"It loads, as version {version}" + (", and its server listens." if url else ".")

    def _check_channel(self, name: str) -> str:
        channel = OpenChannel(name, load_adapter(self._config, name))
        try:
            list(channel.adapter.check(f"https://YOUR-HOST/channels/{name}"))
        except PlatformError as error:
            raise ConfigError(channel.without_secrets(error.message)) from None
        return f"Its credentials work. `turnlane channels check {name}` says what to enter on the platform."


def _try(subject: str, check: Callable[[], str]) -> Finding:
    try:
        return Finding(subject, True, check())
    except TurnlaneError as error:
        return Finding(subject, False, error.message)


def _check_redis(settings: Settings) -> str:
    refuse_cluster(url := settings.require_redis_url())
    try:
        with connect(url, 1) as client:
            client.ping()
    except redis.RedisError as error:
        raise ConfigError(
            f"It does not answer ({type(error).__name__}), so turns start late and nothing streams. Start it, or "
            "correct TURNLANE_REDIS_URL."
        ) from None
    return "It answers."


def _check_web(url: str) -> str:
    try:
        status = httpx2.get(f"{url.rstrip('/')}/readyz").status_code
    except httpx2.HTTPError as error:
        raise ConfigError(
            f"It does not answer ({type(error).__name__}). Run `turnlane web`, or correct TURNLANE_URL."
        ) from None
    if status != 200:
        raise ConfigError(f"/readyz answers {status}. Its log says why.")
    return "It is ready."


def _check_workers(status: Json) -> str:
    if not (taking := [worker for worker in status["workers"] if not worker["draining"]]):
        raise ConfigError("None takes work, so no turn is answered. Run `turnlane worker`.")
    for task in status["periodic_tasks"]:
        if (task["failed_at"] or "") > (task["succeeded_at"] or ""):
            raise ConfigError(
                f"The periodic task {task['name']} fails with {task['error']}. A worker's log has more."
            )
    if status["backlog"]["ready_sessions"] and all(
        worker["busy_slots"] >= worker["slots"] for worker in taking
    ):
        raise ConfigError("Every slot is busy, and turns are waiting. Add a worker, or raise --concurrency.")
    return f"{len(taking)} alive."


def _check_listens(url: str) -> None:
    parts = urlsplit(url)
    try:
        socket.create_connection(
            (parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)), 5
        ).close()
    except OSError as error:
        raise ConfigError(
            f"It loads, but its server cannot be reached at {parts.hostname} ({error.strerror or 'no answer'}). "
            "Start that, or correct the agent's URL."
        ) from None

"""A private Redis server, reached only through a unix socket. It saves nothing: PostgreSQL has it all."""

from pathlib import Path

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from turnlane.cli.embedded.child import Child
from turnlane.cli.embedded.folders import socket_folder
from turnlane.cli.embedded.programs import find_redis


class Redis:
    name = "Redis"

    def __init__(self, folder: Path, databases: int = 16) -> None:
        self._folder = folder
        self._databases = databases
        self._socket = socket_folder(folder) / "redis.sock"
        self._program = find_redis()

    def url(self, database: int = 0) -> str:
        return f"unix://{self._socket}" + (f"?db={database}" if database else "")

    def spawn(self) -> Child:
        listening = ["--port", "0", "--unixsocket", str(self._socket), "--unixsocketperm", "600"]
        storing = ["--save", "", "--appendonly", "no", "--databases", str(self._databases)]
        return Child(
            self.name,
            [self._program, *listening, *storing, "--loglevel", "warning"],
            self._folder / "redis.log",
            cwd=socket_folder(self._folder),
            env={"LC_ALL": "C"},  # Redis refuses to start under a locale that is not installed.
        )

    def is_ready(self) -> bool:
        try:
            with redis.Redis.from_url(self.url(), socket_timeout=2, retry=Retry(NoBackoff(), 0)) as client:
                return bool(client.ping())
        except redis.RedisError:
            return False

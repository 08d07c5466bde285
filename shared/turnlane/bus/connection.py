"""Connections to Redis that fail fast, because nothing should wait for it."""
# mypy: disable-error-code="no-untyped-call"

from contextlib import suppress
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.connection import parse_url
from redis.retry import Retry

from turnlane.core.errors import ConfigError

Command = tuple[str | bytes | int, ...]


def parse(url: str) -> dict[str, Any]:
    """The URL as redis-py reads it, but for the options that would change our pools or Redis's replies."""
    options = {"db": 0} | parse_url(url) | {"protocol": 2, "decode_responses": False}
    return {name: value for name, value in options.items() if name not in ("max_connections", "timeout")}


def connect(url: str, connections: int) -> redis.Redis:
    # One retry replaces a connection that a restart closed. The default ten would stall the caller.
    retry = Retry(NoBackoff(), 1, (redis.ConnectionError,))
    options = {"socket_timeout": 1, "socket_connect_timeout": 1} | parse(url)
    pool = redis.BlockingConnectionPool(max_connections=connections, timeout=1, retry=retry, **options)
    return redis.Redis(connection_pool=pool)


def refuse_cluster(url: str) -> None:
    """Celery waits on several lists with one command, which a cluster refuses. A Redis that is down is no fault."""
    with suppress(redis.RedisError), connect(url, 1) as client:
        if client.info("cluster").get("cluster_enabled"):
            raise ConfigError(
                "TURNLANE_REDIS_URL names a Redis Cluster. Use a single Redis, with cluster mode off."
            )

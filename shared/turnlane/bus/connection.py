"""Connections to Redis that fail fast, because nothing should wait for it."""

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

Command = tuple[str | bytes | int, ...]


def connect(url: str, connections: int) -> redis.Redis:
    pool = redis.BlockingConnectionPool.from_url(
        url,
        max_connections=connections,
        timeout=1,
        socket_timeout=1,
        socket_connect_timeout=1,
        # One retry replaces a connection that a restart closed. The default ten would stall the caller.
        retry=Retry(NoBackoff(), 1, (redis.ConnectionError,)),
        protocol=2,
    )
    return redis.Redis(connection_pool=pool)

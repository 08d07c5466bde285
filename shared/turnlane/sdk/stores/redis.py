"""Sessions in Redis, under keys that the service never uses."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import redis
from redis.lock import Lock

from turnlane.core.errors import ConfigError
from turnlane.core.jsonio import dumps
from turnlane.core.signing import SignedMessage
from turnlane.sdk.stores.base import Store
from turnlane.sdk.stores.record import FORMAT_VERSION, Record

PREFIX = "turnlane-harness:"
LOCK_SECONDS = 10
POLL_SECONDS = 0.02


def _keys(session_id: str) -> tuple[str, str]:
    return f"{PREFIX}session:{session_id}", f"{PREFIX}messages:{session_id}"


class RedisStore(Store):
    _failures = (redis.RedisError, json.JSONDecodeError)

    def __init__(self, url: str) -> None:
        super().__init__("the Redis store", url)
        try:
            # The default pool raises at its hundredth connection, where this one waits.
            pool = redis.BlockingConnectionPool.from_url(url, decode_responses=True, socket_timeout=10)
        except ValueError:
            raise ConfigError("The store's URL is not valid. Write redis://HOST:6379/0.") from None
        self._redis: Any = redis.Redis.from_pool(pool)
        with self._reporting():
            self._redis.set(f"{PREFIX}format", FORMAT_VERSION, nx=True)
            self._check_version(json.loads(self._redis.get(f"{PREFIX}format") or "null"))

    def close(self) -> None:
        super().close()
        self._redis.close()

    @contextmanager
    def _lock_out_other_processes(self, session_id: str) -> Iterator[None]:
        name = f"{PREFIX}lock:{session_id}"
        lock = Lock(self._redis, name, timeout=LOCK_SECONDS, sleep=POLL_SECONDS, thread_local=False)
        released = threading.Event()

        def renew() -> None:
            while not released.wait(LOCK_SECONDS / 4):
                with suppress(redis.RedisError):
                    lock.reacquire()

        with self._reporting():
            lock.acquire()
        try:
            threading.Thread(target=renew, daemon=True).start()
            yield
        finally:
            released.set()
            # A failure to release does no harm: the lock expires by itself, and the turn is already stored.
            with suppress(redis.RedisError):
                lock.release()

    def _read(self, session_id: str, cached: Record | None) -> Record | None:
        head_key, messages_key = _keys(session_id)
        if cached and _revision(self._redis.get(head_key)) == cached.revision:
            return cached
        head, items = self._redis.pipeline().get(head_key).lrange(messages_key, 0, -1).execute()
        if head is None:
            return None
        rows = [
            SignedMessage(position, item["message"], item["signature"])
            for position, item in enumerate(map(json.loads, items), 1)
        ]
        return Record.from_stored(session_id, json.loads(head), rows)

    def _write(self, record: Record, expected: str | None, kept: int) -> bool:
        head_key, messages_key = _keys(record.session_id)
        items = [dumps({"message": row.message, "signature": row.signature}) for row in record.rows[kept:]]

        def write(pipe: Any) -> bool:
            stored = _revision(pipe.get(head_key))
            if stored != expected:
                # A repeat after a lost connection may find that the first try got through.
                return stored == record.revision
            pipe.multi()
            pipe.set(head_key, dumps(record.head()))
            if kept == 0:
                pipe.delete(messages_key)
            if items:
                pipe.rpush(messages_key, *items)
            return True

        return bool(self._redis.transaction(write, head_key, value_from_callable=True))

    def _ids(self) -> list[str]:
        start = _keys("")[0]
        return list({key.removeprefix(start) for key in self._redis.scan_iter(f"{start}*", count=1000)})

    def _delete(self, session_id: str) -> None:
        self._redis.delete(*_keys(session_id))


def _revision(head: str | None) -> str | None:
    return None if head is None else str(json.loads(head)["revision"])

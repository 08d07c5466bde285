"""The servers and settings of one process, which every operation takes first."""

from collections.abc import Callable, Iterable
from functools import cached_property, lru_cache
from typing import Self

from cachetools.func import ttl_cache

from turnlane.bus import signals
from turnlane.bus.outbox import Outbox
from turnlane.bus.wake_ups import WakeUps
from turnlane.config.agents import Config
from turnlane.config.settings import Settings
from turnlane.core import jsonio
from turnlane.core.errors import Unavailable
from turnlane.core.signing import Signer
from turnlane.core.turn import EncodedTurn
from turnlane.db.pool import Database
from turnlane.queue.workers import shard_count


class Backend:
    def __init__(self, settings: Settings, config: Config, role: str = "command") -> None:
        self.settings = settings
        self.config = config
        self.redis_url = settings.require_redis_url()
        self.channel = signals.channel_of(self.redis_url)
        self.db = Database(settings, role)
        self.outbox = Outbox(self.redis_url)
        self.wake_ups = WakeUps(self.outbox)
        self.signer = Signer(settings.signing_keys)
        # Sessions of a lower priority are sent to no shard. A worker that has queued some wakes its own slots.
        self.wake_slots: Callable[[int], None] = lambda _sessions: None
        self.agent_defaults = lru_cache(1024)(self._agent_defaults)
        self._backlog = ttl_cache(10_000, ttl=1)(self._read_backlog)

    @cached_property
    def shards(self) -> int:
        with self.db.connect() as connection:
            return shard_count(connection)

    def is_full(self, tenant: str) -> bool:
        """Whether the tenant's backlog is at its limit. Ask outside a transaction: this may take a connection."""
        return bool(self._backlog(tenant) >= self.settings.max_tenant_backlog)

    def wake(self, session_hash: int, session_pk: int) -> None:
        """Tell the session's worker to look at it. Call after the commit. If this fails, the sweep finds it."""
        try:
            shard = session_hash % self.shards
        except Unavailable:
            return
        self.wake_ups.wake_session(shard, session_pk)

    def announce(self, session_hash: int, session_pk: int, ended: Iterable[EncodedTurn]) -> None:
        """Tell waiting clients that these turns have ended."""
        done = (signals.Signal("done", session_hash, session_pk, *turn) for turn in ended)
        if commands := [signals.publish(self.channel, signal) for signal in done]:
            self.outbox.send(commands)

    def _read_backlog(self, tenant: str) -> int:
        """A process that submits calls this once a second, so it also follows the workers here."""
        backlog, workers = self.db.call("backlog_and_workers", tenant=tenant)
        self.wake_ups.workers = tuple(workers)
        return int(backlog)

    def _agent_defaults(self, tenant: str, merge_wait: float = 0) -> str:
        agents = self.config.agents_of(tenant)
        return jsonio.dumps({name: agent.turn_defaults(merge_wait) for name, agent in agents.items()})

    def close(self) -> None:
        self.outbox.close()
        self.db.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

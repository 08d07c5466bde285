"""The servers and settings of one process, which every operation takes first."""

from collections.abc import Iterable
from functools import cached_property
from typing import Self

from turnlane.bus import signals
from turnlane.bus.outbox import Outbox
from turnlane.bus.wake_ups import WakeUps
from turnlane.core.agents import Config
from turnlane.core.errors import Unavailable
from turnlane.core.expiring import Expiring
from turnlane.core.settings import Settings
from turnlane.core.signing import Signer
from turnlane.store.database import Database
from turnlane.store.submit import Submitter
from turnlane.store.turns import Turn
from turnlane.store.workers import shard_count


class Backend:
    def __init__(self, settings: Settings, config: Config) -> None:
        self.settings = settings
        self.config = config
        self.redis_url = settings.require_redis_url()
        self.channel = signals.channel_of(self.redis_url)
        self.db = Database(settings)
        self.outbox = Outbox(self.redis_url)
        self.wake_ups = WakeUps(self.outbox)
        self.signer = Signer(settings.signing_keys)
        self.submitter = Submitter(self.db, config, self.signer, settings.max_session_backlog)
        self.tenant_backlogs: Expiring[str, int] = Expiring(
            lambda tenant: self.db.call("tenant_backlog", tenant=tenant), seconds=1
        )

    @cached_property
    def shards(self) -> int:
        with self.db.connect() as connection:
            return shard_count(connection)

    def wake(self, session_hash: int, session_pk: int) -> None:
        """Call after the commit. If it fails the session is only late: the sweep will find it."""
        try:
            shard = session_hash % self.shards
        except Unavailable:
            return
        self.wake_ups.wake_session(shard, session_pk)

    def announce(self, session_hash: int, session_pk: int, ended: Iterable[Turn]) -> None:
        """Tell waiting clients that these turns have ended."""
        done = (signals.Signal("done", session_hash, session_pk, *turn) for turn in ended)
        if commands := [signals.publish(self.channel, signal) for signal in done]:
            self.outbox.send(commands)

    def close(self) -> None:
        self.outbox.close()
        self.db.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

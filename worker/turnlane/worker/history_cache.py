"""Histories that this worker has loaded, so a turn reads only the messages that are new to it."""

import threading
from dataclasses import dataclass, field

from cachetools import LRUCache

from turnlane.core import jsonio
from turnlane.core.jsonio import Json
from turnlane.core.messages import Message, has_parts
from turnlane.core.signing import Signer
from turnlane.db.pool import Database
from turnlane.queue.claim import Claim, LeaseLost
from turnlane.queue.history import load_history
from turnlane.queue.records import Records, load_draft, load_records

_MAX_CHARACTERS = 48_000_000
# What a message costs in memory beyond its text.
_MESSAGE_OVERHEAD = 300


@dataclass(slots=True)
class History:
    epoch: int
    position: int = 0
    messages: list[Message] = field(default_factory=list)
    size: int = _MESSAGE_OVERHEAD
    # Loaded only for a framework's agent.
    records: Records = field(default_factory=Records)
    # Whether any message has a list of parts, and so may name a file.
    has_parts: bool = False

    def extend(self, messages: list[Message], position: int, characters: int) -> None:
        self.messages += messages
        self.has_parts = self.has_parts or has_parts(messages)
        self.position = position
        self.size += characters + _MESSAGE_OVERHEAD * len(messages)


class HistoryCache:
    """An attempt takes its session's history out and puts it back, so no two threads ever change one."""

    def __init__(self, db: Database, signer: Signer) -> None:
        self._db = db
        self._signer = signer
        # One history that is larger than the whole cache is still kept, alone.
        self._histories = LRUCache[int, History](
            _MAX_CHARACTERS, lambda each: min(each.size + 2 * each.records.size, _MAX_CHARACTERS)
        )
        self._lock = threading.Lock()

    def take(self, claim: Claim) -> History:
        with self._lock:
            history = self._histories.pop(claim.session_pk, None)
        if history is None or history.epoch != claim.epoch or history.position > claim.last_position:
            history = History(claim.epoch)
        # An empty history is loaded only to check that it was not emptied by hand.
        if history.position < claim.last_position or (self._signer.enabled and not history.position):
            with self._db.connect() as connection:
                loaded = load_history(connection, claim.session_pk, after=history.position)
            if loaded is None:
                raise LeaseLost
            self._signer.verify(claim.signed_name, loaded.rows, loaded.seal, history.position)
            if loaded.rows:
                messages = [row.message for row in loaded.rows]
                history.extend(messages, loaded.rows[-1].position, len(jsonio.dumps(messages)))
        return history

    def recall(self, claim: Claim, history: History) -> list[Json]:
        """Bring the history's records up to date, and return the session's draft."""
        if (
            history.records.position == history.position
            and claim.attempt == 1
            and claim.root_id == claim.turn_id
        ):
            return []
        with self._db.connect() as db:
            history.records = load_records(
                db, self._signer, claim.session_pk, claim.signed_name, history.records
            )
            return load_draft(db, claim.session_pk)

    def put_back(self, session_pk: int, history: History) -> None:
        with self._lock:
            self._histories[session_pk] = history

"""Histories that this worker has loaded, so a turn reads only the messages that are new to it."""

import threading
from collections import OrderedDict
from dataclasses import dataclass, field

from turnlane.core import jsonio
from turnlane.core.messages import Message
from turnlane.core.signing import Signer
from turnlane.store.attempts import Claim, LeaseLost
from turnlane.store.database import Database
from turnlane.store.history import load_history

_MAX_CHARACTERS = 48_000_000
# What a message costs in memory beyond its text.
_MESSAGE_OVERHEAD = 300


@dataclass(slots=True)
class History:
    epoch: int
    position: int = 0
    messages: list[Message] = field(default_factory=list)
    size: int = _MESSAGE_OVERHEAD

    def extend(self, messages: list[Message], position: int, characters: int) -> None:
        self.messages += messages
        self.position = position
        self.size += characters + _MESSAGE_OVERHEAD * len(messages)


class HistoryCache:
    """An attempt takes its session's history out and puts it back, so no two threads ever change one."""

    def __init__(self, db: Database, signer: Signer) -> None:
        self._db = db
        self._signer = signer
        self._histories: OrderedDict[int, History] = OrderedDict()
        self._size = 0
        self._lock = threading.Lock()

    def take(self, claim: Claim) -> History:
        with self._lock:
            history = self._pop(claim.session_pk)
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

    def put_back(self, session_pk: int, history: History) -> None:
        with self._lock:
            self._pop(session_pk)
            self._histories[session_pk] = history
            self._size += history.size
            while self._size > _MAX_CHARACTERS and len(self._histories) > 1:
                self._pop(next(iter(self._histories)))

    def _pop(self, session_pk: int) -> History | None:
        history = self._histories.pop(session_pk, None)
        self._size -= history.size if history else 0
        return history

"""What every built-in store does, on top of the few operations in which they differ."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from typing import Any, Self
from weakref import WeakValueDictionary

from cachetools import LRUCache

from turnlane.config.settings import load_settings
from turnlane.core.errors import ConfigError, InvalidRequest, TurnlaneError
from turnlane.core.ids import check_session_id
from turnlane.core.jsonio import Json, clean, copy_json
from turnlane.core.messages import Message, as_messages, copy_messages
from turnlane.core.signing import Signer
from turnlane.sdk.stores.record import FORMAT_VERSION, Record

CACHED_SESSIONS = 128

_locks: "WeakValueDictionary[tuple[object, str], threading.Lock]" = WeakValueDictionary()
_locks_guard = threading.Lock()


class StoreError(TurnlaneError):
    """A store is damaged or cannot be reached."""

    code = "store_error"


@dataclass
class Session:
    """A copy of a stored session."""

    session_id: str
    messages: list[Message] = field(default_factory=list)
    state: Json = field(default_factory=dict)
    metadata: Json = field(default_factory=dict)


def storable(value: Any, name: str) -> Any:
    try:
        return clean(value)
    except ValueError as error:
        raise InvalidRequest(f"{name} cannot be stored: {error}.", param=name) from None


class Store(ABC):
    # What the driver raises when the store is damaged or unreachable.
    _failures: tuple[type[Exception], ...] = ()

    def __init__(self, name: str, place: object) -> None:
        """`name` is for error messages. Stores with an equal `place` hold the same data, and so share their locks."""
        self.signer = Signer(load_settings().signing_keys)
        self._name = name
        self._place = place
        self._cache = LRUCache[str, Record](CACHED_SESSIONS)
        self._cache_lock = threading.Lock()

    def get_or_create(self, session_id: str) -> Session:
        record = self._load(session_id)
        if record.revision is None:
            with self.turn(session_id) as record:
                if record.revision is None:
                    self.commit(record)
        return _session(record)

    def get_history(self, session_id: str) -> list[Message]:
        return copy_messages(self._load(session_id).messages)

    def add_message(self, session_id: str, role: str, content: Any, **fields: Any) -> None:
        message = storable({"role": role, "content": content, **fields}, "message")
        with self.turn(session_id) as record:
            self.commit(record, as_messages(message, param="message"))

    def update(self, session_id: str, *, state: Json | None = None, metadata: Json | None = None) -> None:
        """Replace the session's state, its metadata, or both."""
        changes: Json = {"state": state, "metadata": metadata}
        changes = {name: storable(dict(value), name) for name, value in changes.items() if value is not None}
        with self.turn(session_id) as record:
            self.commit(replace(record, **changes))

    def list_sessions(self) -> Iterator[Session]:
        """Every session, by id."""
        with self._reporting():
            yield from map(_session, self._read_all())

    def delete(self, session_id: str) -> None:
        with self._locked(session_id), self._reporting():
            self._delete(session_id)
            with self._cache_lock:
                self._cache.pop(session_id, None)

    def verify(self, session_id: str) -> None:
        """Raise HistoryTampered, naming the message, unless all signatures hold."""
        self._require_keys()
        self._load(session_id).verify(self.signer)

    def sign(self, session_id: str | None = None) -> None:
        """Sign one session, or all, with the first key. This vouches for the messages as they now are."""
        self._require_keys()
        with self._reporting():
            session_ids = self._ids() if session_id is None else [session_id]
        for each in session_ids:
            with self._locked(each):
                if (record := self._load(each)).revision is not None:
                    self._save(record.signed_again(self.signer), record.revision, 0)

    @contextmanager
    def turn(self, session_id: str) -> Iterator[Record]:
        """Hold the session against other writers, and give it as stored."""
        with self._locked(session_id):
            record = self._load(session_id)
            # Without this check, the next write would put a valid seal on a session that had been tampered with.
            record.verify(self.signer)
            yield record

    def commit(self, record: Record, messages: Sequence[Message] = ()) -> None:
        """Store `record`, which came from `turn`, with `messages` added: all of it or nothing."""
        self._save(record.extended(messages, self.signer), record.revision, len(record.rows))

    def close(self) -> None:
        """Give back connections. The data stays."""
        with self._cache_lock:
            self._cache.clear()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @contextmanager
    def _locked(self, session_id: str) -> Iterator[None]:
        with _locks_guard:
            lock = _locks.setdefault((self._place, check_session_id(session_id)), threading.Lock())
        with lock, self._lock_out_other_processes(session_id):
            yield

    def _load(self, session_id: str) -> Record:
        # With signing on every load is a full one, so that an edit shows at the next turn.
        with self._cache_lock:
            cached = None if self.signer.enabled else self._cache.get(session_id)
        with self._reporting():
            return self._read(check_session_id(session_id), cached) or Record(session_id)

    def _save(self, record: Record, expected: str | None, kept: int) -> None:
        with self._reporting():
            written = self._write(record, expected, kept)
        if not written:
            raise StoreError(
                f'Another process wrote to session "{record.session_id}" meanwhile, so this was not stored. '
                "Send it again.",
                code="write_conflict",
            )
        with self._cache_lock:
            self._cache[record.session_id] = record

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except self._failures as error:
            # SQLAlchemy's own wording would quote the statement, and with it messages.
            reason = str(getattr(error, "orig", None) or error).strip().partition("\n")[0]
            raise StoreError(f"Cannot use {self._name}: {reason}") from error

    def _check_version(self, version: object) -> None:
        if version != FORMAT_VERSION:
            raise StoreError(
                f"Cannot use {self._name}: its format is version {version!r}, and this release reads "
                f"version {FORMAT_VERSION}. Upgrade turnlane."
            )

    def _require_keys(self) -> None:
        if not self.signer.enabled:
            raise ConfigError("There are no signing keys. Set TURNLANE_SIGNING_KEYS, or pass signing_keys.")

    def _lock_out_other_processes(self, session_id: str) -> AbstractContextManager[None]:
        return nullcontext()

    def _read_all(self) -> Iterable[Record]:
        return filter(None, (self._read(session_id, None) for session_id in sorted(self._ids())))

    @abstractmethod
    def _read(self, session_id: str, cached: Record | None) -> Record | None:
        """Load a session, or return None if there is none. `cached` may be returned if it has the stored revision."""

    @abstractmethod
    def _write(self, record: Record, expected: str | None, kept: int) -> bool:
        """Store the head and the rows after the first `kept`. False if the stored revision is not `expected`."""

    @abstractmethod
    def _ids(self) -> list[str]: ...

    @abstractmethod
    def _delete(self, session_id: str) -> None: ...


def _session(record: Record) -> Session:
    messages = copy_messages(record.messages)
    return Session(record.session_id, messages, copy_json(record.state), copy_json(record.metadata))

"""Giving an engine the data of the files that its messages name."""

import threading
from dataclasses import replace

from cachetools import TTLCache

from turnlane.core.errors import EngineError, Unavailable
from turnlane.core.ids import Owner
from turnlane.features.files.forms import for_engine, reader
from turnlane.queue.backend import Backend
from turnlane.runtime.attempt import AttemptInput

_MAX_CHARACTERS = 64_000_000
_KEEP_SECONDS = 600


class AttemptFiles:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        # By the session's pk too, so that nothing of an erased session reaches a new one with the same key.
        self._cached: TTLCache[tuple[int, str], str] = TTLCache(
            _MAX_CHARACTERS, _KEEP_SECONDS, getsizeof=lambda data: min(len(data), _MAX_CHARACTERS)
        )
        self._lock = threading.Lock()

    def resolve(self, attempt: AttemptInput, session_pk: int, agent: str) -> AttemptInput:
        """The attempt with its files' data put into its messages. Those outside the context window are not read."""
        read_stored = reader(self._backend, Owner(attempt.tenant, attempt.scope))
        files: dict[str, str | None] = {}

        def read(file_id: str) -> str | None:
            with self._lock:
                data = self._cached.get((session_pk, file_id))
            if data is None and (data := read_stored(file_id)):
                with self._lock:
                    self._cached[session_pk, file_id] = data
            files[file_id] = data
            return data

        context = self._backend.config.agents[agent].context
        start = (
            (attempt.window_state or {}).get("start", 0) if context.max_messages or context.max_tokens else 0
        )
        try:
            history = for_engine(attempt.history[:start], files.setdefault)
            history += for_engine(attempt.history[start:], read)
            new = for_engine(attempt.input, read)
            return replace(attempt, history=history, input=new, files=files)
        except Unavailable as error:
            raise EngineError(error.message, code="files_unavailable", retryable=True) from None

"""Sessions in one JSON file, which is replaced whole at every write."""

import json
import os
import shutil
import tempfile
from collections.abc import Iterable
from itertools import zip_longest
from pathlib import Path
from typing import Any

from filelock import FileLock
from pydantic import ValidationError

from turnlane.core.jsonio import Json, clean
from turnlane.core.messages import Message, message_problem
from turnlane.core.signing import SignedMessage
from turnlane.core.validation import ClosedModel, first_problem
from turnlane.sdk.stores.base import Store, StoreError
from turnlane.sdk.stores.record import FORMAT_VERSION, Record

FORMAT = "turnlane-harness"


class _Entry(ClosedModel):
    messages: list[Message]
    signatures: list[str | None]
    state: Json
    metadata: Json
    memory: Json | None
    seal: str | None
    revision: str


class JsonStore(Store):
    _failures = (OSError,)

    def __init__(self, path: Path) -> None:
        super().__init__(str(path), path)
        self._path = path
        self._file_lock = FileLock(f"{path}.lock")
        with self._reporting():
            list(self._read_all())

    def _read(self, session_id: str, cached: Record | None) -> Record | None:
        sessions = self._file()["sessions"]
        return self._record(session_id, sessions[session_id]) if session_id in sessions else None

    def _read_all(self) -> Iterable[Record]:
        sessions = self._file()["sessions"]
        return (self._record(session_id, sessions[session_id]) for session_id in sorted(sessions))

    def _write(self, record: Record, expected: str | None, kept: int) -> bool:
        # Read again under the lock, or another session's turn since the last read would be lost.
        with self._file_lock:
            file = self._file()
            if file["sessions"].get(record.session_id, {}).get("revision") != expected:
                return False
            signatures = [row.signature for row in record.rows]
            file["sessions"][record.session_id] = {
                "messages": record.messages,
                "signatures": signatures if any(signatures) else [],
                **record.head(),
            }
            self._replace(file)
        return True

    def _ids(self) -> list[str]:
        return list(self._file()["sessions"])

    def _delete(self, session_id: str) -> None:
        with self._file_lock:
            file = self._file()
            if file["sessions"].pop(session_id, None) is not None:
                self._replace(file)

    def _file(self) -> Json:
        data = self._path.read_bytes() if self._path.exists() else b""
        if not data:
            return {"format": FORMAT, "version": FORMAT_VERSION, "sessions": {}}
        try:
            file = json.loads(data)
        except (ValueError, RecursionError) as error:
            raise self._damaged(f"it is not valid JSON ({error})") from None
        if not isinstance(file, dict) or file.get("format") != FORMAT:
            raise self._damaged("it was not written by AgentHarness")
        self._check_version(file.get("version"))
        sessions = file.get("sessions")
        if not isinstance(sessions, dict) or not all(isinstance(entry, dict) for entry in sessions.values()):
            raise self._damaged('"sessions" is not an object of sessions')
        return file

    def _record(self, session_id: str, stored: Any) -> Record:
        try:
            head = dict(_Entry.model_validate(stored))
        except ValidationError as error:
            raise self._damaged('in session "{}", {} {}'.format(session_id, *first_problem(error))) from None
        try:
            messages = [clean(message) for message in head.pop("messages")]
            head = {name: clean(value) for name, value in head.items()}
        except ValueError as error:
            raise self._damaged(f'in session "{session_id}", {error}') from None
        signatures = head.pop("signatures")
        rows = []
        for position, (message, signature) in enumerate(
            zip_longest(messages, signatures[: len(messages)]), 1
        ):
            if problem := message_problem(message):
                raise self._damaged(f'in session "{session_id}", message {position} {problem}')
            rows.append(SignedMessage(position, message, signature))
        return Record.from_stored(session_id, head, rows)

    def _damaged(self, problem: str) -> StoreError:
        return StoreError(
            f"{self._path} is damaged: {problem.rstrip('.')}. It was left as it is. Fix it or move it."
        )

    def _replace(self, file: Json) -> None:
        """Write the file atomically, so that a crash at any point leaves the old file or the new one."""
        descriptor, name = tempfile.mkstemp(dir=self._path.parent, prefix=f".{self._path.name}.")
        temporary = Path(name)
        try:
            # Half a surrogate pair, put in by hand, is written back as the escape that it was.
            with os.fdopen(descriptor, "w", encoding="utf-8", errors="backslashreplace") as out:
                out.write(json.dumps(file, ensure_ascii=False) + "\n")
                out.flush()
                os.fsync(descriptor)
            if self._path.exists():
                shutil.copymode(self._path, temporary)
            temporary.replace(self._path)
        finally:
            temporary.unlink(missing_ok=True)
        if os.name == "posix":
            folder = os.open(self._path.parent, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)

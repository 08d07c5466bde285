"""Sessions in this process's memory."""

from turnlane.sdk.stores.base import Store
from turnlane.sdk.stores.record import Record


class SessionStore(Store):
    """The default store. Its sessions last as long as the object."""

    def __init__(self) -> None:
        super().__init__("the memory store", object())
        self._records: dict[str, Record] = {}

    def _read(self, session_id: str, cached: Record | None) -> Record | None:
        return self._records.get(session_id)

    def _write(self, record: Record, expected: str | None, kept: int) -> bool:
        self._records[record.session_id] = record
        return True

    def _ids(self) -> list[str]:
        return list(self._records)

    def _delete(self, session_id: str) -> None:
        self._records.pop(session_id, None)

"""A session as a store keeps it, and its signatures."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from turnlane.core.errors import HistoryTampered
from turnlane.core.jsonio import Json
from turnlane.core.messages import Message
from turnlane.core.signing import SignedMessage, Signer

FORMAT_VERSION = 1
# Stored names, and the fields that hold them.
_HEAD = {name: name for name in ("state", "metadata", "seal", "revision")} | {"memory": "window_state"}


@dataclass(frozen=True)
class Record:
    """A stored session. It is never changed once made, so that a cache and a running attempt can share it."""

    session_id: str
    rows: list[SignedMessage] = field(default_factory=list)
    messages: list[Message] = field(default_factory=list)
    state: Json = field(default_factory=dict)
    metadata: Json = field(default_factory=dict)
    window_state: Json | None = None
    seal: str | None = None
    # New at every write, and None until the first. It stops a writer whose lock has been lost.
    revision: str | None = None

    @classmethod
    def from_stored(cls, session_id: str, head: Json, rows: list[SignedMessage]) -> "Record":
        fields = {field: head[name] for name, field in _HEAD.items()}
        return cls(session_id, rows, [row.message for row in rows], **fields)

    def head(self) -> Json:
        """All that is stored apart from the messages."""
        return {name: getattr(self, field) for name, field in _HEAD.items()}

    def extended(self, messages: Sequence[Message], signer: Signer) -> "Record":
        last = self.rows[-1].position if self.rows else 0
        rows = [
            SignedMessage(position, message, signer.sign(self._name, position - 1, position, message))
            for position, message in enumerate(messages, last + 1)
        ]
        return replace(
            self,
            rows=self.rows + rows,
            messages=[*self.messages, *messages],
            seal=signer.seal(self._name, last + len(rows)) if rows else self.seal,
            revision=secrets.token_hex(12),
        )

    def signed_again(self, signer: Signer) -> "Record":
        return replace(self, rows=[], messages=[], seal=None).extended(self.messages, signer)

    def verify(self, signer: Signer) -> None:
        try:
            signer.verify(self._name, self.rows, self.seal)
        except HistoryTampered as error:
            raise HistoryTampered(
                f'Session "{self.session_id}": {error.message} If you trust it as it is, call '
                "store.sign(session_id)."
            ) from None

    @property
    def _name(self) -> str:
        return f"harness/{self.session_id}"

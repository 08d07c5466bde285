"""Transitions that are requested at the same moment share one round trip and one commit.

A call is never delayed to fill a batch: those that arrive while one statement runs form the next. A batch
holds several sessions' locks, so it gives up quickly on one that is taken. If PostgreSQL refuses it for that
or any other reason, nothing of it is stored and each call is made again alone.
"""

import threading
from collections.abc import Callable, Sequence
from typing import Any

from turnlane.core import jsonio
from turnlane.core.errors import Unavailable
from turnlane.db.auditing import due_entry
from turnlane.db.failures import database_unavailable, was_rolled_back
from turnlane.db.revision import SCHEMA

Fetch = Callable[[str, Sequence[object]], Any]

_MAX_CALLS = 64
# A call with more text than this is sent alone, or it would hold up the others in its batch.
_MAX_CHARACTERS = 100_000
_ALONE, _LEAD, _UNKNOWN = object(), object(), object()

_ARGUMENT_TYPES = """
    SELECT json_object(proargnames, ARRAY(SELECT format_type(type, NULL) FROM unnest(proargtypes) type))
    FROM pg_proc WHERE oid = %s::regproc
"""


class _Call:
    __slots__ = ("answer", "answered", "row")

    def __init__(self, row: str) -> None:
        self.row = row
        self.answer: Any = _LEAD
        self.answered = threading.Lock()
        self.answered.acquire()


class Batcher:
    def __init__(self, fetch: Fetch, call_alone: Callable[..., Any]) -> None:
        self._fetch = fetch
        self._call_alone = call_alone
        self._batches: dict[tuple[str, ...], _Batches] = {}

    def call(self, function: str, **arguments: object) -> Any:
        """Run an SQL function as `Database.call` does, in one statement with the other calls of it that are waiting."""
        row = jsonio.encode(list(arguments.values())).decode()
        if len(row) <= _MAX_CHARACTERS and not due_entry():
            shape = (function, *arguments)
            batches = self._batches.get(shape) or self._batches.setdefault(
                shape, _Batches(self._fetch, *shape)
            )
            answer = batches.join(_Call(row))
            if answer is _UNKNOWN:
                raise database_unavailable()
            if answer is not _ALONE:
                return answer
        return self._call_alone(function, **arguments)


class _Batches:
    """The calls of one function with one set of arguments. The oldest waiting caller sends the next batch."""

    def __init__(self, fetch: Fetch, function: str, *names: str) -> None:
        self._fetch = fetch
        self._function = f"{SCHEMA}.{function}"
        self._names = names
        self._statement = ""
        self._calls: list[_Call] = []
        self._lock = threading.Lock()

    def join(self, call: _Call) -> Any:
        with self._lock:
            self._calls.append(call)
            first = len(self._calls) == 1
        if not first:
            call.answered.acquire()
        if call.answer is _LEAD:
            self._lead()
        return call.answer

    def _lead(self) -> None:
        """Send the waiting calls as one batch, hand out the answers, and wake the caller that is to send the next."""
        batch = self._calls[:_MAX_CALLS]
        # If the connection is lost, the batch may have been committed: it must not simply be sent again.
        answers: list[Any] = [_UNKNOWN] * len(batch)
        try:
            answers = self._send(batch)
        except Exception as error:
            if was_rolled_back(error):
                answers = [_ALONE] * len(batch)
            elif not isinstance(error, Unavailable):
                raise
        finally:
            with self._lock:
                del self._calls[: len(batch)]
                following = self._calls[:1]
            for call, answer in zip(batch, answers, strict=True):
                call.answer = answer
            for call in following + batch[1:]:
                call.answered.release()

    def _send(self, batch: list[_Call]) -> list[Any]:
        self._statement = self._statement or self._write_statement()
        answers: list[Any] = self._fetch(self._statement, [f"[{','.join(call.row for call in batch)}]"])
        return answers

    def _write_statement(self) -> str:
        types = self._fetch(_ARGUMENT_TYPES, [self._function])
        arguments = ", ".join(
            f"p_{name} => ARRAY(SELECT jsonb_array_elements_text(call -> {place}))"
            if types[f"p_{name}"] == "text[]"
            else f"p_{name} => (call ->> {place})::{types[f'p_{name}']}"
            for place, name in enumerate(self._names)
        )
        return (
            f"SELECT json_agg({self._function}({arguments}) ORDER BY place)"
            " FROM set_config('lock_timeout', '50ms', true),"
            " jsonb_array_elements(%s::jsonb) WITH ORDINALITY calls (call, place)"
        )

"""How a route says what it adds to the audit trail. Put these directly above the function."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import wraps
from typing import Any

from cachetools import TTLCache

from turnlane.api.caller import caller
from turnlane.api.inputs import View
from turnlane.api.state import state
from turnlane.core.jsonio import Json
from turnlane.core.roles import Role
from turnlane.db.auditing import Entry, auditing
from turnlane.queue.backend import Backend

# A name such as "session.erased", or a function of the view's arguments that gives one. None writes no entry.
Action = str | Callable[..., str | None]

# The usual reasons why a route is not audited.
CHATTING = "It is part of chatting, and the turn is its record."
NO_TEXT = "It changes nothing, and shows no customer's text."

# Equal reads within this time share one entry, because the console reads a page again every few seconds.
READ_SECONDS = 600


def entry_for(action: str, within: str | None = None, **target: Any) -> Entry:
    who = caller()
    about = {"scope": who.owner.scope} | target
    return Entry(action=action, tenant=who.owner.tenant, key_id=who.key_id, target=about, within=within)


def audited(action: Action, within: str | None = None) -> Callable[[View], View]:
    """Mark a route that changes something. Its entry commits with the change. See `Entry` for `within`."""

    def decorate(view: View) -> View:
        @wraps(view)
        def with_entry(**arguments: Any) -> Any:
            entry = _entry_of_request(action, within, arguments)
            with auditing(entry) if entry else nullcontext():
                return view(**arguments)

        vars(with_entry)["is_audited"] = True
        return with_entry

    return decorate


def audited_read(
    action: Action, within: str | None = None, *, staff_only: bool = False
) -> Callable[[View], View]:
    """Mark a route that shows customers' text. Its entry is written once the view has succeeded.

    With `staff_only`, a full key leaves no entry. That is for reads that an application makes as part of chatting.
    """

    def decorate(view: View) -> View:
        @wraps(view)
        def with_entry(**arguments: Any) -> Any:
            response = view(**arguments)
            is_exempt = staff_only and caller().role is Role.FULL
            if not is_exempt and (entry := _entry_of_request(action, within, arguments)):
                note_read(entry)
            return response

        vars(with_entry)["is_audited"] = True
        return with_entry

    return decorate


def not_audited(reason: str) -> Callable[[View], View]:
    """Mark a route that leaves no entry, and say why. A test requires one of these three decorators on every route."""

    def mark(view: View) -> View:
        vars(view)["why_not_audited"] = reason
        return view

    return mark


def note_read(entry: Entry) -> None:
    """Write the entry for a read, unless this process has written the same one in the last `READ_SECONDS`."""
    state().one(_Reads).note(entry)


class _Reads:
    def __init__(self, backend: Backend) -> None:
        self._db = backend.db
        self._recent: TTLCache[str, bool] = TTLCache(100_000, READ_SECONDS)

    def note(self, entry: Entry) -> None:
        if (what := repr(entry)) not in self._recent:
            with self._db.connect() as db:
                entry.write(db)
            self._recent[what] = True


def _entry_of_request(action: Action, within: str | None, arguments: Json) -> Entry | None:
    name = action if isinstance(action, str) else action(**arguments)
    return None if name is None else entry_for(name, within, **_target(arguments))


def _target(arguments: Json) -> Json:
    """What the request is about: the ids in its path, and the session that its query names.

    A key of memory or of a schedule is left out, because a model may have written it.
    """
    target: Json = {}
    for name, value in arguments.items():
        if name in ("session_id", "conversation_id"):
            target["session_id"] = value
        elif name.endswith("_id") or name == "agent":
            target["id"] = value
    query = arguments.get("query")
    if session_id := getattr(query, "session_id", None):
        target["session_id"] = session_id
    return target | ({"all_scopes": True} if getattr(query, "all_scopes", False) else {})

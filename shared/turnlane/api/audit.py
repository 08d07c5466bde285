"""How a route says what it adds to the audit trail. Put these directly above the function."""

from collections.abc import Callable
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

# The console reads a page again every few seconds.
READ_SECONDS = 600


def entry_for(action: str, within: str | None = None, **target: Any) -> Entry:
    who = caller()
    about = {"scope": who.owner.scope} | target
    return Entry(action=action, tenant=who.owner.tenant, key_id=who.key_id, target=about, within=within)


def audited(action: Action, within: str | None = None) -> Callable[[View], View]:
    """For a route that changes something. See `Entry` for `within`."""

    def decorate(view: View) -> View:
        @wraps(view)
        def with_entry(**arguments: Any) -> Any:
            if (name := action if isinstance(action, str) else action(**arguments)) is None:
                return view(**arguments)
            with auditing(entry_for(name, within, **_target(arguments))):
                return view(**arguments)

        return not_audited("")(with_entry)

    return decorate


def audited_read(
    action: Action, within: str | None = None, *, staff_only: bool = False
) -> Callable[[View], View]:
    """For a route that shows customers' text. `staff_only` leaves out full keys, for what is part of chatting."""

    def decorate(view: View) -> View:
        @wraps(view)
        def with_entry(**arguments: Any) -> Any:
            response = view(**arguments)
            name = action if isinstance(action, str) else action(**arguments)
            if name and not (staff_only and caller().role is Role.FULL):
                state().one(_Reads).note(entry_for(name, within, **_target(arguments)))
            return response

        return not_audited("")(with_entry)

    return decorate


def not_audited(reason: str) -> Callable[[View], View]:
    """A test wants one of these three on every route."""

    def mark(view: View) -> View:
        vars(view)["why_not_audited"] = reason
        return view

    return mark


class _Reads:
    def __init__(self, backend: Backend) -> None:
        self._db = backend.db
        self._recent: TTLCache[str, bool] = TTLCache(100_000, READ_SECONDS)

    def note(self, entry: Entry) -> None:
        if (what := repr(entry)) not in self._recent:
            with self._db.connect() as db:
                entry.write(db)
            self._recent[what] = True


def _target(arguments: Json) -> Json:
    """The ids in the path. A key of memory or of a schedule is left out, because a model may have written it."""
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

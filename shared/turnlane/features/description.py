"""How a feature says what it adds. Its folder's .sql files and migrations/ are found without being named."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field

import sqlalchemy as sa

from turnlane.core.jsonio import Json
from turnlane.queue.backend import Backend
from turnlane.queue.claim import Claim
from turnlane.queue.jobs import Job
from turnlane.queue.sessions import SessionRow
from turnlane.transcripts.conversation import Conversation


@dataclass(frozen=True)
class JobKind:
    name: str
    # Called once in each worker. What it returns does one job, and ends it with `take_job`.
    handler: Callable[[Backend], Callable[[Job], None]]
    # An SQL function of the job's row. The claim gives its result as `job.details`, which saves a round trip.
    details: str | None = None
    threads: int = 1
    # Whether the end of a turn may have made such a job due.
    after: Callable[[Claim], bool] | None = None


@dataclass(frozen=True)
class Periodic:
    """A task that every worker runs, so any number may at once. It returns True if it has more to do now."""

    name: str
    run: Callable[[Backend], bool | None]
    seconds: float = 5
    # It also runs as soon as this SQL condition holds, or a turn ends of which `after` is true.
    when: str | None = None
    after: Callable[[Claim], bool] | None = None


@dataclass(frozen=True)
class Effect:
    """Something that a turn does outside its session's state, and that commits with the turn."""

    kind: str
    # An SQL function of (turn, session, key, change) that returns the turn.
    commit: str
    # What is stored so far, by key, for a running turn.
    read: Callable[[sa.Connection, Claim], Json] | None = None
    # An SQL function with the arguments of `commit`. If it returns true, the attempt commits nothing and runs again.
    outdated: str | None = None


@dataclass(frozen=True)
class InboxSource:
    """Something that waits for a member of staff. Several features may have items of one kind.

    Call the SQL function `recheck_inbox` wherever an item may open. It is called anyway when a turn fails, is
    cancelled or is replaced, and when a session is paused or resumed. Closing an item needs no call.
    """

    kind: str
    # An SQL function of a session's pk that returns its open items as TABLE (key text, since timestamptz, about json).
    # `key` and `since` must not change while an item is open. `about` has the `reason` and `actions` of an
    # `InboxItem`, and any of its `text` and ids.
    items: str
    # For items that open with no write, as when time passes: an SQL function that returns the session_pk and the key
    # of each that is open, in any session. It runs at every read, so it must not look at much more than those.
    watch: str | None = None
    # Whether a session outlives its expiry while it has such an item that is not dismissed.
    keeps_session: bool = False


@dataclass(frozen=True, kw_only=True)
class Feature:
    # Modules of its folder that have a `routes`. Only web processes import them.
    routes: Sequence[str] = ()
    jobs: Sequence[JobKind] = ()
    periodic: Sequence[Periodic] = ()
    effects: Sequence[Effect] = ()
    inbox: Sequence[InboxSource] = ()
    # By the scheme of a delivery's URL: what sends such a delivery in place of a callback, as a job's `handler` does.
    carriers: Mapping[str, Callable[[Backend], Callable[[Job], None]]] = field(default_factory=dict)
    # SQL for the hooks of queue/hooks.sql, or of another feature, by the hook's name.
    hooks: Mapping[str, str] = field(default_factory=dict)
    # Tables with a `tenant` and a `scope`, whose rows are erased with the scope. A session's rows need only
    # the foreign key of `db.columns.session_pk`.
    scope_tables: Sequence[sa.Table] = ()
    # A condition on `sessions`. A session for which it holds does not expire.
    keeps_session: sa.ColumnElement[bool] | None = None
    # For a page of sessions: the fields to add to each one's export, by its pk.
    export: Callable[[sa.Connection, Collection[SessionRow]], Mapping[int, Json]] | None = None
    # Stores the feature's part of a conversation, in the transaction that imports it as this session.
    restore: Callable[[sa.Connection, SessionRow, Conversation], None] | None = None

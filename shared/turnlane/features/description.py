"""How a feature says what it adds. Its folder's .sql files and migrations/ are found without being named."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import sqlalchemy as sa

from turnlane.core.ids import Owner
from turnlane.core.jsonio import Json
from turnlane.queue.backend import Backend
from turnlane.queue.claim import Claim
from turnlane.queue.jobs import Job
from turnlane.queue.sessions import SessionRow
from turnlane.transcripts.conversation import Conversation


@dataclass(frozen=True)
class JobKind:
    name: str
    # It is called once in each worker. The function that it returns does one job, and ends it with `take_job`.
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


@dataclass(frozen=True)
class Exported:
    """A table whose rows go with their session in an export, and come back as they were.

    A row's session, tenant and scope, and whatever PostgreSQL generates, are given anew.
    """

    table: sa.Table
    # Columns that mean something only in this database, and what an import puts there.
    local: Mapping[str, object] = field(default_factory=dict)
    # Columns with a URL, whose password an export hides.
    urls: Sequence[str] = ()
    # Which rows a session's pk has, if the table has no `session_pk`.
    of_session: Callable[[sa.ColumnElement[int]], sa.ColumnElement[bool]] | None = None


@dataclass(frozen=True, kw_only=True)
class Restored:
    """A session whose rows have just been imported. No job comes with them."""

    session: SessionRow
    # Whether what was still to happen in it is to happen here.
    keeps_pending: bool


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
    # Does whatever else the erasure of a scope needs, in the same transaction.
    scope_erased: Callable[[sa.Connection, Owner], object] | None = None
    # A condition on `sessions`. A session for which it holds does not expire.
    keeps_session: sa.ColumnElement[bool] | None = None
    # Each table that has a session's or a scope's rows must be in one of these two, which a test checks. The second
    # gives the reason for leaving a table out.
    exported: Sequence[Exported] = ()
    not_exported: Mapping[sa.Table, str] = field(default_factory=dict)
    # A condition on `sessions`: it has work that could act twice, were it also kept by another installation.
    has_pending: sa.ColumnElement[bool] | None = None
    # Queues that work again or ends it, in the transaction of the import.
    restored: Callable[[sa.Connection, Restored], object] | None = None
    # For what belongs to a scope: the fields to add to each of its conversations in an export, and their import.
    export: Callable[[sa.Connection, Owner], Json] | None = None
    restore: Callable[[sa.Connection, Owner, Conversation], None] | None = None

"""What the inbox keeps. Whether an item is open, and what it says, is always read from its cause."""

import sqlalchemy as sa

from turnlane.db.columns import Name, Time, metadata, optional, partial_index, required, session_pk
from turnlane.queue.tables import sessions

# Who has taken the session while it is paused. Its new items go to them.
sessions.append_column(optional("assignee", sa.Text))

# The items that were open when their session was last looked at. It says where to look, and in which order.
inbox_items = sa.Table(
    "inbox_items",
    metadata,
    required("id", Name, primary_key=True),
    session_pk(),
    required("tenant", Name),
    required("scope", Name),
    required("kind", Name),
    required("key", Name),
    required("since", Time),
    optional("assignee", sa.Text),
    required("dismissed", sa.Boolean, "false"),
    sa.Index("inbox_by_session", "session_pk", "key"),
    partial_index("inbox_open", "tenant", "scope", where="NOT dismissed"),
    partial_index("inbox_dismissed", "tenant", "scope", where="dismissed"),
)

# The sessions whose items may differ from their rows above.
inbox_changes = sa.Table(
    "inbox_changes",
    metadata,
    session_pk(primary_key=True),
    required("at", Time, "clock_timestamp()"),
    sa.Index("inbox_changes_in_order", "at"),
)


def was_dismissed(session_pk: int, key: sa.ColumnElement[str]) -> sa.ColumnElement[bool]:
    return sa.exists().where(
        inbox_items.c.session_pk == session_pk, inbox_items.c.key == key, inbox_items.c.dismissed
    )


def may_be_open(session_pk: sa.ColumnElement[int], which: sa.ColumnElement[bool]) -> sa.ColumnElement[bool]:
    """Whether the session has such a row that is not dismissed, or may yet get one."""
    return sa.exists().where(
        inbox_items.c.session_pk == session_pk, which, ~inbox_items.c.dismissed
    ) | sa.exists().where(inbox_changes.c.session_pk == session_pk)

"""Which sessions a list shows."""

import sqlalchemy as sa

from turnlane.queue.tables import sessions

# How the id of a hidden session starts if it stores responses.
CHAIN_PREFIX = "chain"
# The same if it holds a request that is not to be stored.
UNSTORED_PREFIX = "unstored"
IS_UNSTORED = sessions.c.hidden & sessions.c.id.startswith(UNSTORED_PREFIX)


def is_listed(include_responses: bool) -> sa.ColumnElement[bool]:
    """The condition that a list shows a session.

    Of the hidden sessions, a list can show those that store responses with no conversation.
    """
    return (
        ~sessions.c.hidden | sessions.c.id.startswith(CHAIN_PREFIX)
        if include_responses
        else ~sessions.c.hidden
    )

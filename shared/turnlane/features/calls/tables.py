"""A call is a row of `steps`. These indexes find calls across sessions."""

import sqlalchemy as sa

from turnlane.queue.tables import steps

# These conditions are plain text, so that the planner can match them against the partial indexes.
IS_CALL = sa.text("steps.kind = 'tool'")
IS_UNSETTLED = sa.text(
    "steps.unknown_at IS NOT NULL AND steps.status IN ('running', 'interrupted') AND steps.resolution IS NULL"
)

sa.Index("steps_calls", steps.c.id, postgresql_where=IS_CALL)
sa.Index("steps_unsettled", steps.c.id, postgresql_where=IS_UNSETTLED)

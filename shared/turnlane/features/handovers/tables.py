"""The columns that hold a handover."""

import sqlalchemy as sa

from turnlane.db.columns import Name, optional
from turnlane.queue.tables import sessions, turns

# The reason that the agent gave.
turns.append_column(handover := optional("handover", sa.Text))
# The turn that handed it over, until it is resumed.
sessions.append_column(optional("handed_over_by", Name))

"""The column that holds a turn's feedback."""

from turnlane.db.columns import JsonText, optional
from turnlane.queue.tables import turns

feedback = optional("feedback", JsonText)
turns.append_column(feedback)

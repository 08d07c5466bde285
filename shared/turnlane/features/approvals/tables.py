"""The table of approvals."""

import sqlalchemy as sa

from turnlane.db.columns import (
    JsonText,
    Name,
    Time,
    created_at,
    metadata,
    optional,
    partial_index,
    required,
    session_pk,
)
from turnlane.queue.tables import steps, turns

# The approvals that the turn asked for, as [[approval id, tool call id], ...].
turns.append_column(optional("approvals", JsonText))

# Set on the step of a call that was made because it was approved.
steps.append_column(optional("approval_id", Name))
sa.Index("steps_by_approval", steps.c.approval_id, postgresql_where=sa.text("approval_id IS NOT NULL"))

# A pending approval has a job, whose key is its id. The job expires it, or carries out what the user has said.
approvals = sa.Table(
    "approvals",
    metadata,
    required("id", Name, primary_key=True),
    session_pk(),
    required("tenant", Name),
    required("scope", Name),
    required("turn_id", Name),
    # The agent that made the call: the turn's agent, or its fallback.
    required("agent", Name),
    required("tool", sa.Text),
    required("arguments", JsonText),
    optional("approved_arguments", JsonText),
    # The same for calls of one tool with equal arguments.
    required("fingerprint", Name),
    required("tool_call_id", sa.Text),
    optional("place", JsonText),
    required("decider", sa.Text),
    # For one that is the user's: the question that they are asked, and whether they have answered it with yes.
    optional("prompt", sa.Text),
    optional("user_said", sa.Boolean),
    required("status", sa.Text, "'pending'"),
    optional("reason", sa.Text),
    optional("decided_by", sa.Text),
    optional("decided_with", sa.Text),
    optional("decided_at", Time),
    optional("decision_turn_id", Name),
    required("expires_at", Time),
    created_at(),
    partial_index(
        "one_pending_approval_per_call", "session_pk", "fingerprint", where="status = 'pending'", unique=True
    ),
    sa.Index("approvals_by_session", "session_pk", "id"),
    sa.Index("approvals_by_owner", "tenant", "scope", "id"),
    sa.Index("approvals_by_status", "tenant", "status", "id"),
)

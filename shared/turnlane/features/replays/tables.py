"""The tables of replays. A conversation has a hidden session only from its first turn to its last."""

from enum import StrEnum
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import ARRAY

from turnlane.db.columns import (
    EnumText,
    JsonText,
    Name,
    Time,
    created_at,
    identity,
    metadata,
    optional,
    partial_index,
    required,
    session_pk,
)
from turnlane.queue.tables import turns

# Of a replayed turn: a list of what it used, and could not be given as it was. See core.doubts.
turns.append_column(optional("doubts", JsonText))


class ReplayStatus(StrEnum):
    DRAFT = "draft"
    RUNNING = "running"
    CANCELLING = "cancelling"
    COMPLETED = "completed"
    CANCELLED = "cancelled"


def _reference(name: str, target: str, **options: Any) -> sa.Column[Any]:
    return sa.Column(name, sa.BigInteger, sa.ForeignKey(target, ondelete="CASCADE"), **options)


replays = sa.Table(
    "replays",
    metadata,
    identity(),
    required("id", Name, unique=True),
    # A hidden session with no turns. It holds the replay's deliveries and expiry, and erasing it erases all.
    session_pk(unique=True),
    required("tenant", Name),
    required("scope", Name),
    optional("idempotency_key", Name),
    optional("fingerprint", sa.Text),
    optional("name", sa.Text),
    # conversations or scenarios.
    required("kind", sa.Text, "'conversations'"),
    required("agent", Name),
    required("mode", sa.Text),
    required("tools", sa.Text),
    required("skip_unanswered", sa.Boolean, "false"),
    required("concurrency", sa.Integer),
    optional("max_tokens", sa.BigInteger),
    optional("prices", JsonText),
    optional("judge", Name),
    # Set on the hidden replay that asks another's judge for its verdicts.
    optional("judged_pk", sa.BigInteger),
    optional("sample_of", sa.Integer),
    optional("sessions", JsonText),
    required("agent_versions", ARRAY(sa.Text), "'{}'"),
    optional("callback_url", sa.Text),
    required("metadata", JsonText, "'{}'"),
    required("status", EnumText(ReplayStatus), "'draft'"),
    optional("stop_reason", sa.Text),
    required("conversations", sa.Integer, "0"),
    required("turns", sa.Integer, "0"),
    required("completed", sa.Integer, "0"),
    required("failed", sa.Integer, "0"),
    required("total_tokens", sa.BigInteger, "0"),
    created_at(),
    optional("started_at", Time),
    optional("finished_at", Time),
    sa.UniqueConstraint("tenant", "scope", "idempotency_key", name="one_replay_per_key"),
    sa.UniqueConstraint("judged_pk", name="one_judging_per_replay"),
    sa.Index("replays_by_owner", "tenant", "scope", "pk"),
    partial_index("replays_active", "pk", where="status IN ('running', 'cancelling')"),
)

replay_conversations = sa.Table(
    "replay_conversations",
    metadata,
    _reference("replay_pk", "replays.pk", primary_key=True),
    required("position", sa.Integer, primary_key=True),
    required("id", Name),
    # The stored session that this is a copy of, and is erased with.
    _reference("source_pk", "sessions.pk"),
    required("client_tools", JsonText),
    optional("instructions", sa.Text),
    # Whether a call may be answered from another turn's recording.
    required("share_results", sa.Boolean),
    # What its session starts with: "metadata", "state", "past_agents" and "memory".
    optional("given", JsonText),
    # What it has changed in its copy of the memory, while it has no session.
    optional("remembered", JsonText),
    optional("scenario", JsonText),
    # A turn for the scenario's customer or judge, which is run next, and their answers so far.
    optional("question", JsonText),
    optional("answers", JsonText),
    # waiting, running or done. A scenario is also planning, while its next move is to be worked out.
    required("status", sa.Text),
    # These two repeat replay_pk for one status each. Asked for replay_pk and status, the planner may take the primary
    # key and read the whole replay.
    optional(
        "waiting_in",
        sa.BigInteger,
        sa.Computed("CASE WHEN status = 'waiting' THEN replay_pk END", persisted=True),
    ),
    optional(
        "running_in",
        sa.BigInteger,
        sa.Computed("CASE WHEN status = 'running' THEN replay_pk END", persisted=True),
    ),
    # While running: its session, whose turn `seq` is the conversation's turn `turns_before` + `seq`.
    optional("session_pk", sa.BigInteger),
    optional("turns_before", sa.Integer),
    # Between two runs of its turns: its idle session, and the last turn that ran there. The session may be gone.
    optional("parked_pk", sa.BigInteger),
    optional("parked_after", sa.Integer),
    # The first turn that had each doubt. See core.doubts.
    optional("doubts", JsonText),
    optional("memory", JsonText, key="window_state"),
    partial_index("replay_conversations_waiting", "waiting_in", "position", where="waiting_in IS NOT NULL"),
    partial_index("replay_conversations_running", "running_in", "position", where="running_in IS NOT NULL"),
    partial_index("replay_conversations_planning", "replay_pk", "position", where="status = 'planning'"),
    partial_index("replay_conversations_copied", "source_pk", where="source_pk IS NOT NULL"),
)

replay_turns = sa.Table(
    "replay_turns",
    metadata,
    required("replay_pk", sa.BigInteger, primary_key=True),
    required("position", sa.Integer, primary_key=True),
    required("turn", sa.Integer, primary_key=True),
    required("preamble", JsonText),
    required("input", JsonText),
    required("recorded", JsonText),
    required("recorded_tools", JsonText),
    # The "metadata", "trigger" and "options" of its turn. Of a stored turn, also its "acts" and "agent_version".
    optional("given", JsonText),
    # Of a scenario: its "name", "run" and "step", and at its end the "checks".
    optional("test", JsonText),
    # Null until the turn has completed or failed.
    optional("status", sa.Text),
    optional("output", JsonText),
    optional("state", JsonText),
    optional("error", JsonText),
    optional("usage", JsonText),
    optional("latency_ms", sa.Double),
    optional("served_by", Name),
    optional("agent_version", Name),
    optional("cost", sa.Double),
    # Of a scenario: what the steps of its tool calls show, and its output may not.
    optional("calls", JsonText),
    # See `acts_of` in collecting.sql.
    optional("acts", JsonText),
    # The judge's answer, as text, and that judge, if it is not the replay's.
    optional("verdict", JsonText),
    optional("judged_by", Name),
    sa.ForeignKeyConstraint(
        ["replay_pk", "position"],
        ["replay_conversations.replay_pk", "replay_conversations.position"],
        ondelete="CASCADE",
    ),
)

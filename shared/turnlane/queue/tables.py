"""The tables of the queue. A feature that has a column of one appends it in its own tables.py."""

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import ARRAY, JSONB

from turnlane.core.turn import TurnStatus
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

installation = sa.Table(
    "installation",
    metadata,
    required("only_row", sa.Boolean, "true", primary_key=True),
    required("shards", sa.Integer, "64"),
    # Whether the messages stored before signing was turned on have been signed.
    required("signing", sa.Boolean, "false"),
    sa.CheckConstraint("only_row", name="one_installation"),
)

tenants = sa.Table(
    "tenants",
    metadata,
    required("name", Name, primary_key=True),
    optional("max_running", sa.Integer),
    created_at(),
)


sessions = sa.Table(
    "sessions",
    metadata,
    identity(),
    required("tenant", Name),
    required("scope", Name),
    required("id", Name),
    required("hash", sa.Integer),
    optional("agent", Name),
    optional("instructions", sa.Text),
    required("state", JsonText, "'{}'"),
    # False until some turn holds a copy of `state`, which a fork at that turn starts from.
    required("state_on_turn", sa.Boolean, "true"),
    required("metadata", JSONB, "'{}'"),
    optional("window_state", JsonText),
    required("paused", sa.Boolean, "false"),
    required("hidden", sa.Boolean, "false"),
    optional("forked_from", JsonText),
    # Set while any of its steps has a `hidden_seq`.
    required("has_hidden_calls", sa.Boolean, "false"),
    # The latest `late_fence` of its steps.
    optional("late_fence", sa.BigInteger),
    # The agents that it has been handed over from, the latest first.
    optional("past_agents", ARRAY(sa.Text)),
    # It is erased with that session. A hidden one is a copy of it, and any other is its child.
    optional("source_pk", sa.BigInteger, sa.ForeignKey("sessions.pk", ondelete="CASCADE")),
    optional("expire_after_seconds", sa.Double),
    required("own_expiry", sa.Boolean, "false"),
    optional("expires_at", Time),
    # History.
    required("last_position", sa.Integer, "0"),
    required("epoch", sa.Integer, "0"),
    optional("seal", sa.Text),
    # Queue. `head_seq` is the first unfinished turn, or `last_seq` + 1.
    required("last_seq", sa.Integer, "0"),
    required("head_seq", sa.Integer, "1"),
    required("priority", sa.SmallInteger, "0"),
    optional("ready_at", Time),
    optional("ready_agent", Name),
    # Lease. While `worker` is set, `ready_at` is when the lease expires.
    required("fence", sa.BigInteger, "0"),
    optional("worker", Name),
    created_at(),
    required("updated_at", Time, "clock_timestamp()"),
    sa.UniqueConstraint("tenant", "scope", "id", name="one_session_per_key"),
    sa.CheckConstraint(
        "(ready_at IS NOT NULL) = (head_seq <= last_seq)", name="unfinished_turns_are_scheduled"
    ),
    sa.CheckConstraint("worker IS NULL OR ready_at IS NOT NULL", name="leases_expire"),
    partial_index("sessions_ready", "priority", "tenant", "ready_at", where="ready_at IS NOT NULL"),
    partial_index("sessions_leased", "worker", "tenant", where="worker IS NOT NULL"),
    partial_index("sessions_expiring", "expires_at", where="expires_at IS NOT NULL"),
    partial_index("sessions_copied", "source_pk", where="source_pk IS NOT NULL"),
    partial_index("sessions_by_creation", "tenant", "scope", "created_at", "pk", where="NOT hidden"),
    partial_index("sessions_by_update", "tenant", "scope", "updated_at", "pk", where="NOT hidden"),
    partial_index("sessions_by_agent", "tenant", "scope", "agent", "created_at", where="NOT hidden"),
    partial_index("sessions_by_metadata", "metadata", where="metadata <> '{}'", postgresql_using="gin"),
)

turns = sa.Table(
    "turns",
    metadata,
    session_pk(primary_key=True),
    required("seq", sa.Integer, primary_key=True),
    required("id", Name, unique=True),
    required("root_id", Name),
    # "reply" calls the agent. "append" only stores its input.
    required("kind", sa.Text, "'reply'"),
    optional("agent", Name),
    optional("fallback_agent", Name),
    # A feature may route it: the pk of its rule, and the agent that runs it in place of `agent`, if any.
    optional("routed_by", sa.BigInteger),
    optional("routed_to", Name),
    # The agent and version of its latest attempt.
    optional("served_by", Name),
    optional("agent_version", Name),
    required("handoff", sa.Boolean, "false"),
    required("on_busy", sa.Text, "'enqueue'"),
    required("status", EnumText(TurnStatus), "'queued'"),
    required("input", JsonText),
    optional("output", JsonText),
    optional("output_text", sa.Text),
    optional("incomplete", sa.Text),
    # See queue.past_states.
    optional("state", JsonText),
    optional("state_delta", JsonText),
    optional("merged_into", Name),
    optional("replaces", Name),
    optional("replaced_by", Name),
    # The state that it started from, if no earlier turn holds that. Replacing the turn goes back to it.
    optional("state_before", JsonText),
    optional("skipped", sa.Text),
    optional("error", JsonText),
    optional("last_error", JsonText),
    optional("usage", JsonText),
    optional("cost", sa.Double),
    optional("output_json", JsonText),
    optional("question", JsonText),
    # The files that go with the reply.
    optional("attachments", JsonText),
    optional("prompt_changes", JsonText),
    required("metadata", JsonText, "'{}'"),
    # See core.turn_options.
    optional("options", JsonText),
    required("trigger", sa.Text, "'message'"),
    # The W3C headers of the span that the turn's own go below.
    optional("trace", JsonText),
    # See `NewTurn`.
    required("owed", sa.Boolean, "false"),
    optional("reply_to", sa.Text),
    # That address was its agent's, and so follows the agent's settings. See `last_reply_to`.
    optional("reply_to_is_default", sa.Boolean),
    required("attempts", sa.Integer, "0"),
    required("failures", sa.Integer, "0"),
    required("crashes", sa.Integer, "0"),
    optional("not_before", Time),
    optional("waiting_for", sa.Text),
    optional("worker", Name),
    created_at(),
    optional("started_at", Time),
    optional("finished_at", Time),
    sa.CheckConstraint(
        "(finished_at IS NULL) = (status IN ('queued', 'running'))", name="final_turns_have_finished"
    ),
    partial_index(
        "one_running_turn_per_session",
        "session_pk",
        where="status = 'running' AND merged_into IS NULL",
        unique=True,
    ),
    partial_index("turns_failed", "id", where="status = 'failed'"),
    partial_index("turns_failed_by_session", "session_pk", "seq", where="status = 'failed'"),
)

# One row for each run of a step. A turn and its retries share a root, and so their steps.
steps = sa.Table(
    "steps",
    metadata,
    session_pk(primary_key=True),
    required("root_id", Name, primary_key=True),
    required("id", Name, primary_key=True),
    optional("key", Name),
    required("turn_id", Name),
    required("attempt", sa.Integer),
    required("agent", Name),
    required("worker", Name),
    required("kind", sa.Text),
    required("name", sa.Text),
    # It stays `running` if its worker dies. See `step_status`.
    required("status", sa.Text),
    required("started_at", Time),
    optional("finished_at", Time),
    optional("usage", JsonText),
    optional("cost", sa.Double),
    optional("error", JsonText),
    optional("result", JsonText),
    optional("changes", JsonText),
    # Only steps from before revision 0017 have these two: changes that never reached the session's state, and
    # effects that wait for the turn's end.
    optional("ended_late", sa.Boolean),
    optional("pending_effects", JsonText),
    # See `SavedStep` for the rest.
    optional("effects", JsonText),
    optional("arguments", sa.Text),
    optional("idempotency_key", sa.Text),
    optional("unknown_at", Time),
    optional("resolution", JsonText),
    optional("held_for", sa.Text),
    optional("nested", sa.Boolean),
    # If it changed the state and ended after its attempt was replaced: the session's fence at that moment.
    optional("late_fence", sa.BigInteger),
    # Set while the history does not show how the call ended: the seq of the turn after which that began.
    optional("hidden_seq", sa.Integer),
    partial_index("steps_hidden", "session_pk", where="hidden_seq IS NOT NULL"),
)

# An unfinished turn's tool calls and results. Each row keeps the first `kept` messages so far, and adds its own.
progress = sa.Table(
    "progress",
    metadata,
    session_pk(primary_key=True),
    required("seq", sa.Integer, primary_key=True),
    sa.Column("number", sa.BigInteger, sa.Identity(always=True), primary_key=True),
    required("kept", sa.Integer),
    required("messages", JsonText),
)

# See queue.records.
records = sa.Table(
    "records",
    metadata,
    session_pk(primary_key=True),
    required("position", sa.Integer, primary_key=True),
    required("delta", JsonText),
    optional("signature", sa.Text),
)

# Each row keeps the first `kept` entries so far, and adds its own.
drafts = sa.Table(
    "drafts",
    metadata,
    session_pk(primary_key=True),
    sa.Column("number", sa.BigInteger, sa.Identity(always=True), primary_key=True),
    required("kept", sa.Integer),
    required("entries", JsonText),
)

messages = sa.Table(
    "messages",
    metadata,
    session_pk(primary_key=True),
    required("position", sa.Integer, primary_key=True),
    required("id", Name),
    required("turn_id", Name),
    # 0 in a fork's copies, whose turns stay with the source.
    required("turn_seq", sa.Integer),
    required("message", JSONB),
    optional("signature", sa.Text),
    created_at(),
    sa.Index("messages_by_id", "session_pk", "id"),
)

idempotency_keys = sa.Table(
    "idempotency_keys",
    metadata,
    session_pk(primary_key=True),
    required("key", Name, primary_key=True),
    required("fingerprint", sa.Text),
    # The id of the turn or the fork that the first request made.
    required("result", Name),
)

# Idempotency keys of requests that name no session. Each lasts as long as the session it led to.
scope_keys = sa.Table(
    "scope_keys",
    metadata,
    # A hash of the tenant, the scope and the key, which together can be too long for an index.
    required("hash", Name, primary_key=True),
    session_pk(),
    required("fingerprint", sa.Text),
    # The id of the turn or the session that the first request made.
    required("result", Name),
    sa.Index("scope_keys_by_session", "session_pk"),
)


jobs = sa.Table(
    "jobs",
    metadata,
    identity(),
    session_pk(),
    required("kind", Name),
    required("key", Name),
    required("tenant", Name),
    # A worker runs only so many jobs of one target at once, such as a tenant's requests to one host. 0 for none.
    required("target", sa.BigInteger),
    # While it is `leased`, this is when the lease expires.
    required("due_at", Time),
    required("fence", sa.Integer, "0"),
    required("leased", sa.Boolean, "false"),
    sa.UniqueConstraint("session_pk", "kind", "key", name="one_job_per_key"),
    sa.Index("jobs_due", "kind", "target", "due_at"),
)

periodic_tasks = sa.Table(
    "periodic_tasks",
    metadata,
    required("name", Name, primary_key=True),
    optional("succeeded_at", Time),
    optional("failed_at", Time),
    # Only the kind of the last error, since its message may quote a user's data.
    optional("error", sa.Text),
)

workers = sa.Table(
    "workers",
    metadata,
    required("id", Name, primary_key=True),
    # The lowest that was free when it started. The trigger number_worker sets it.
    required("number", sa.Integer),
    required("host", sa.Text),
    required("pid", sa.Integer),
    required("agents", ARRAY(sa.Text)),
    optional("versions", ARRAY(sa.Text)),
    required("slots", sa.Integer),
    required("draining", sa.Boolean, "false"),
    required("alive_until", Time),
    optional("heard_at", Time),
    required("started_at", Time, "clock_timestamp()"),
)

rate_limits = sa.Table(
    "rate_limits",
    metadata,
    required("agent", Name, primary_key=True),
    required("next_request_at", Time),
    # When the last turn that was requeued because of this rate limit is due.
    required("waiting_until", Time),
)

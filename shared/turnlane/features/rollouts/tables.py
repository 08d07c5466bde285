"""The tables of rollouts."""

from typing import Any

import sqlalchemy as sa

from turnlane.db.columns import Name, Time, created_at, identity, metadata, optional, required

rollouts = sa.Table(
    "rollouts",
    metadata,
    identity(),
    required("tenant", Name),
    required("agent", Name),
    required("candidate", Name),
    required("percent", sa.Double),
    optional("max_failure_rate", sa.Double),
    optional("gate", Name),
    optional("min_score", sa.Double),
    optional("gate_version", Name),
    optional("stop_reason", sa.Text),
    optional("stop_message", sa.Text),
    created_at(),
    required("updated_at", Time, "clock_timestamp()"),
    optional("stopped_at", Time),
    sa.UniqueConstraint("tenant", "agent", name="one_rollout_per_agent"),
)

COUNTS = ("turns", "failed", "priced", "up", "down")
AMOUNTS = ("seconds", "seconds_squared", "cost", "cost_squared")


def _columns() -> list[sa.Column[Any]]:
    return [
        required("rollout_pk", sa.BigInteger),
        required("at", Time),
        required("is_candidate", sa.Boolean),
        *(required(name, sa.BigInteger, "0") for name in COUNTS),
        *(required(name, sa.Numeric, "0") for name in AMOUNTS),
    ]


# Turns and ratings append here, and a periodic roll-up moves them to the minute in which the turn ended.
arm_log = sa.Table("arm_log", metadata, *_columns())

arm_totals = sa.Table(
    "arm_totals",
    metadata,
    *_columns(),
    sa.PrimaryKeyConstraint("rollout_pk", "at", "is_candidate"),
    sa.ForeignKeyConstraint(["rollout_pk"], ["rollouts.pk"], ondelete="CASCADE"),
)

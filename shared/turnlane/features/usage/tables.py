"""The tables of usage. They hold only names and numbers, and erasing a session changes no total."""

from typing import Any

import sqlalchemy as sa

from turnlane.db.columns import Name, Time, metadata, optional, partial_index, required, session_pk
from turnlane.queue.tables import tenants as tenants

# US dollars for each calendar month.
tenants.append_column(optional("budget", sa.Double))

COUNTS = (
    *("turns", "model_calls", "unpriced_calls"),
    *("input_tokens", "output_tokens", "cached_tokens", "reasoning_tokens"),
)


def _columns() -> list[sa.Column[Any]]:
    return [
        required("tenant", Name),
        required("scope", Name),
        required("at", Time),
        required("agent", Name),
        optional("version", Name),
        optional("model", Name),
        # The status of the turn.
        required("status", sa.Text),
        required("replay", sa.Boolean),
        *(required(name, sa.BigInteger, "0") for name in COUNTS),
        required("cost", sa.Numeric, "0"),
        # Of the unpriced calls, at the default prices.
        required("estimated_cost", sa.Numeric, "0"),
    ]


# What the unfinished turns of tenants with a budget have spent. A turn's end replaces its rows with some in the log.
unfinished_usage = sa.Table(
    "unfinished_usage",
    metadata,
    session_pk(primary_key=True),
    required("turn_id", Name, primary_key=True),
    required("month", Time, primary_key=True),
    required("tenant", Name),
    required("cost", sa.Numeric),
    required("estimated_cost", sa.Numeric),
    sa.Index("unfinished_usage_by_tenant", "tenant", "month"),
)

# Finishing turns append here and a periodic roll-up empties it, so no total is a hot row.
usage_log = sa.Table(
    "usage_log", metadata, *_columns(), partial_index("usage_log_spent", "tenant", where="model_calls > 0")
)

# Everything is counted three times, so that no reader adds up more rows than it must. The grain is
# `scope` (by scope and hour), `hour` or `month`. In the last two, `scope` is empty.
usage_totals = sa.Table(
    "usage_totals",
    metadata,
    # A hash of the grain and the groups, which together can be too long for an index.
    required("key", sa.Uuid, primary_key=True),
    required("grain", sa.Text),
    *_columns(),
    sa.Index("usage_by_time", "grain", "tenant", "scope", "at"),
)

"""The tables of statistics."""

import sqlalchemy as sa

from turnlane.db.columns import Name, Time, metadata, required

# Finishing turns append here and a periodic roll-up empties it, so no counter is a hot row.
turn_log = sa.Table(
    "turn_log",
    metadata,
    required("finished_at", Time),
    required("agent", Name),
    required("status", sa.Text),
    required("attempts", sa.Integer),
    required("wait_seconds", sa.Double),
    required("seconds", sa.Double),
    required("replay", sa.Boolean, "false"),
    # For the search index, which gets it from a trigger when the row is deleted.
    required("of_session", sa.BigInteger),
)

turn_totals = sa.Table(
    "turn_totals",
    metadata,
    required("agent", Name, primary_key=True),
    required("status", sa.Text, primary_key=True),
    # The upper bound of the histogram bucket that these turns' durations fall in.
    required("up_to_seconds", sa.Double, primary_key=True),
    required("turns", sa.BigInteger),
    required("attempts", sa.BigInteger),
    required("wait_seconds", sa.Double),
    required("seconds", sa.Double),
    # Of the turns from before revision 0011. Later ones are in usage_totals.
    required("input_tokens", sa.BigInteger),
    required("output_tokens", sa.BigInteger),
)


samples = sa.Table(
    "samples",
    metadata,
    required("at", Time, primary_key=True),
    required("turns", sa.Integer, "0"),
    required("failed", sa.Integer, "0"),
    required("wait_seconds", sa.Double, "0"),
    required("seconds", sa.Double, "0"),
    required("max_seconds", sa.Double, "0"),
    required("backlog", sa.BigInteger, "0"),
)

"""The table of deliveries."""

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import JSONB

from turnlane.db.columns import (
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

_RECEIVER = "hashtextextended(tenant || ' ' || lower(substring(url FROM '//(?:[^/?#]*@)?([^/?#]*)')), 0)"

deliveries = sa.Table(
    "deliveries",
    metadata,
    identity(),
    required("id", Name, unique=True),
    session_pk(),
    required("tenant", Name),
    required("scope", Name),
    required("turn_id", Name),
    required("turn_seq", sa.Integer),
    required("type", sa.Text),
    required("url", sa.Text),
    required("body", sa.Text),
    required("status", sa.Text, "'pending'"),
    # A session's deliveries to one URL form a lane, whose head has a job with its id as the key.
    # A URL itself can be too long for an index.
    optional("lane", sa.BigInteger, sa.Computed("hashtextextended(url, 0)", persisted=True)),
    # A tenant's deliveries to one host and port share a limit on requests in flight: it is their jobs' target.
    optional("receiver", sa.BigInteger, sa.Computed(_RECEIVER, persisted=True)),
    # The failed attempts since it was written or last resent.
    required("failures", sa.Integer, "0"),
    required("attempts", JSONB, "'[]'"),
    created_at(),
    optional("resent_at", Time),
    optional("finished_at", Time),
    partial_index("deliveries_pending", "session_pk", "lane", "turn_seq", where="status = 'pending'"),
    partial_index("deliveries_finished", "finished_at", where="finished_at IS NOT NULL"),
    partial_index("deliveries_undelivered", "tenant", "scope", "status", "pk", where="status <> 'delivered'"),
    sa.Index("deliveries_by_owner", "tenant", "scope", "pk"),
    sa.Index("deliveries_by_session", "session_pk", "turn_seq"),
    sa.Index("deliveries_by_turn", "turn_id"),
)

"""The one table of the Responses API. Responses themselves are turns."""

import sqlalchemy as sa

from turnlane.store.tables import Name, metadata, required, session_pk

# Idempotency keys of requests that name no session. Each lasts as long as the session it led to.
scope_keys = sa.Table(
    "scope_keys",
    metadata,
    # Of the tenant, the scope and the key, which together can be too long for an index.
    required("hash", Name, primary_key=True),
    session_pk(),
    required("fingerprint", sa.Text),
    # The id of the turn or the session that the first request made.
    required("result", Name),
    sa.Index("scope_keys_by_session", "session_pk"),
)

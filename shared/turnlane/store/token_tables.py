"""The table of browser tokens."""

import sqlalchemy as sa

from turnlane.store.tables import Name, Time, metadata, optional, required

browser_tokens = sa.Table(
    "browser_tokens",
    metadata,
    required("hash", Name, primary_key=True),
    # Of the API key that minted it, which may be TURNLANE_OPERATOR_KEY and so have no row.
    required("key_hash", Name),
    required("tenant", Name),
    required("scope", Name),
    required("session_id", Name),
    optional("agent", Name),
    optional("on_busy", sa.Text),
    required("expires_at", Time),
    sa.Index("browser_tokens_by_session", "tenant", "scope", "session_id"),
    sa.Index("browser_tokens_expiring", "expires_at"),
)

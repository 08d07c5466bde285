"""The tables of API keys and browser tokens, and a tenant's secrets."""

import sqlalchemy as sa

from turnlane.db.columns import Name, Time, created_at, metadata, optional, required
from turnlane.queue.tables import tenants as tenants

tenants.append_column(required("webhook_secret", sa.Text))
tenants.append_column(optional("old_webhook_secret", sa.Text))
tenants.append_column(optional("old_webhook_secret_until", Time))

api_keys = sa.Table(
    "api_keys",
    metadata,
    required("id", Name, primary_key=True),
    sa.Column("tenant", Name, sa.ForeignKey("tenants.name"), nullable=False),
    required("hash", Name, unique=True),
    required("last_four", sa.Text),
    optional("name", sa.Text),
    required("operator", sa.Boolean, "false"),
    required("role", sa.Text, "'full'"),
    created_at(),
    optional("revoked_at", Time),
    sa.CheckConstraint("role IN ('read', 'support', 'full')", name="known_role"),
)


browser_tokens = sa.Table(
    "browser_tokens",
    metadata,
    required("hash", Name, primary_key=True),
    # The hash of the API key that minted it, which may be TURNLANE_OPERATOR_KEY and so have no row.
    required("key_hash", Name),
    required("tenant", Name),
    required("scope", Name),
    required("session_id", Name),
    optional("agent", Name),
    optional("on_busy", sa.Text),
    required("show_tools", sa.Boolean, "false"),
    required("allow_images", sa.Boolean, "false"),
    required("expires_at", Time),
    sa.Index("browser_tokens_by_session", "tenant", "scope", "session_id"),
    sa.Index("browser_tokens_expiring", "expires_at"),
)

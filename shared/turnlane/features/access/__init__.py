"""Who may do what: tenants, API keys, their roles, and browser tokens."""

from turnlane.features.access.browser_tokens import (
    BROWSER_LIMITS,
    TOKEN_PREFIX,
    BrowserToken,
    check_turn_of,
    find_token,
    forget_expired_tokens,
    list_visible_messages,
    mint_token,
)
from turnlane.features.access.browser_views import is_visible, visible_approval, visible_row, visible_turn
from turnlane.features.access.keys import (
    CACHE_SECONDS,
    KeyChecker,
    create_key,
    hash_key,
    list_keys,
    revoke_key,
)
from turnlane.features.access.roles import Role, check_reply
from turnlane.features.access.tenants import (
    list_tenants,
    rotate_webhook_secret,
    set_budget,
    set_max_running,
    webhook_secrets,
)

"""Who may do what: tenants, API keys, their roles, and browser tokens."""

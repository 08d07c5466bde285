"""Finding sessions: by their fields, by what was said in them, and across a tenant's scopes."""

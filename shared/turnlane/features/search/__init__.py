"""Finding sessions: by their fields, by what was said in them, and across a tenant's scopes."""

from turnlane.features.search.indexing import has_work, index_batch
from turnlane.features.search.listing import SessionFilter, list_sessions

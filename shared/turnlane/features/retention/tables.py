import sqlalchemy as sa

from turnlane.db.columns import Name, Time, metadata, optional, required

# A row for each GIN index.
index_builds = sa.Table(
    "index_builds",
    metadata,
    required("name", Name, primary_key=True),
    # When it was last built, or else first seen, and its size then.
    required("built_at", Time),
    required("bytes", sa.BigInteger),
    # When a rebuild began that has not been completed.
    optional("begun_at", Time),
)

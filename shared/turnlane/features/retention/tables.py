import sqlalchemy as sa

from turnlane.db.columns import Name, Time, metadata, optional, required

# A row for each GIN index.
index_builds = sa.Table(
    "index_builds",
    metadata,
    required("name", Name, primary_key=True),
    # The number of its file, which every rebuild changes. Also when that was first seen, and its size then.
    required("file", sa.BigInteger),
    required("seen_at", Time),
    required("bytes", sa.BigInteger),
    # The rebuilds that have begun since.
    required("tries", sa.Integer, "0"),
    optional("tried_at", Time),
)

import sqlalchemy as sa

from turnlane.db.columns import Name, metadata, required, session_pk

notes = sa.Table(
    "notes", metadata, required("id", Name, primary_key=True), session_pk(), required("text", sa.Text)
)
note_counts = sa.Table("note_counts", metadata, required("tenant", Name), required("scope", Name))

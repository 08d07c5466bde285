"""Alembic's entry point. `db.migrate` supplies a connection that already holds the migration lock."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], version_table_schema="turnlane")
context.run_migrations()

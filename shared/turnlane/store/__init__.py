"""PostgreSQL: tables, one named function per transition, and migrations."""

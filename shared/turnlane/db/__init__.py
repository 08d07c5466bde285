"""PostgreSQL: the pool, batching, paging, migrations and the installer of SQL functions. Knows no feature."""

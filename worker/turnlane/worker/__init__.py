"""The Celery worker: runs turns, keeps leases, owns shards and does the features' jobs."""

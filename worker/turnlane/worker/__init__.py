"""The Celery worker: runs turns, keeps leases, owns shards and sends callbacks."""

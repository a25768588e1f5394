"""Durable jobs. A job is a row in PostgreSQL; a Celery message only wakes a worker to claim one."""

"""gunicorn's settings in the local stack."""

workers = 2
# A provider's request may wait for its Celery worker, and must not hold up the others.
worker_class = "gthread"
threads = 8
# The most that gunicorn allows. Two of the longest ids, percent-encoded, pass its default.
limit_request_line = 8190
preload_app = True
graceful_timeout = 3
# Its default path is in the user's own home, where every party and stack would share it.
control_socket_disable = True

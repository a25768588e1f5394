"""gunicorn's settings, in the local stack and in the image. The command gives only the address."""

import gc
import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from gunicorn import glogging, sock

wsgi_app = "ppsr_site.wsgi:application"
worker_class = "ppsr_site.web.worker.Worker"
# Longer than a proxy keeps an idle connection, so that it never reuses one that is being closed.
keepalive = 150
preload_app = True
graceful_timeout = 3
# Its default path is in the user's own home, where every party and stack would share it.
control_socket_disable = True

# Requests already run side by side. BLAS threads of their own would fight over the same cores, and
# halve the requests a second. numpy reads this as it is imported, which is after this file.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def _processes() -> int:
    from ppsr_site.settings.environment import number, read_files

    # The local stack names the party, whose own file may hold the setting.
    if party := os.environ.get("PPSR_PARTY"):
        read_files(party)
    return number("PPSR_WEB_PROCESSES", 2, least=1)


workers = _processes()

# prometheus_client reads this as it is imported, which is after this file.
if "PROMETHEUS_MULTIPROC_DIR" not in os.environ:
    os.environ["PROMETHEUS_MULTIPROC_DIR"] = tempfile.mkdtemp(prefix="ppsr-metrics-")
_counts = Path(os.environ["PROMETHEUS_MULTIPROC_DIR"])
_shared = _counts / "shared"


class JsonLogger(glogging.Logger):
    def setup(self, cfg: Any) -> None:
        # This imports prometheus_client, which must first see the variable above.
        from ppsr_site.monitoring.middleware import JsonFormatter

        super().setup(cfg)
        for handler in self.error_log.handlers:
            handler.setFormatter(JsonFormatter())


logger_class = JsonLogger


def on_starting(server: Any) -> None:
    if server.cfg.workers > 1:
        _give_each_process_a_socket(server)
    _counts.mkdir(exist_ok=True)
    _forget_counts()
    _shared.mkdir(mode=0o700)
    # What is loaded by now lives for ever, and a full collection that walked it would stall lists.
    gc.freeze()


def _give_each_process_a_socket(server: Any) -> None:
    """On a shared one, the first to wake takes all of a pool's connections, and keeps them."""
    # Another server could then have the port too, so this first fails if one does.
    for listener in sock.create_sockets(server.cfg, server.log):
        listener.close()
    server.cfg.set("reuse_port", True)


def post_worker_init(worker: Any) -> None:
    from django.conf import settings
    from django.utils.module_loading import import_string

    for name in settings.PPSR_WEB_THREADS:
        import_string(name)(_shared)


def on_exit(server: Any) -> None:
    _forget_counts()
    with suppress(OSError):
        _counts.rmdir()


def _forget_counts() -> None:
    shutil.rmtree(_shared, ignore_errors=True)
    for file in _counts.glob("*.db"):
        file.unlink()

"""Runs the application under gunicorn with gevent.

Nothing that touches a socket may be imported here: psycopg, imported before gevent has patched the
process, would block every request for the length of each query.
"""

import errno
import resource
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any, ClassVar

import gevent
from gunicorn.app.base import BaseApplication
from gunicorn.workers.ggevent import GeventWorker

from turnlane.config.agents import Config
from turnlane.config.settings import Settings
from turnlane.process.garbage import settle_garbage_collector
from turnlane.process.logs import configure_logging
from turnlane.tracing.spans import start_tracing

# Connections beyond the waiting clients, so that health checks and submits still get through.
_SPARE_CONNECTIONS = 2000


class _Worker(GeventWorker):  # type: ignore[misc]
    """Stops promptly. Open streams and idle connections would each hold it for the whole graceful timeout."""

    _idle: ClassVar[set[Any]] = set()  # Each worker has a process of its own.

    @contextmanager
    def timeout_ctx(self) -> Iterator[None]:
        """Surrounds the wait for a connection's next request."""
        self._idle.add(connection := gevent.getcurrent())
        try:
            with gevent.Timeout(self.cfg.keepalive if self.alive else 0.1, False):
                yield
        finally:
            self._idle.discard(connection)

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        super().handle_exit(sig, frame)
        gevent.spawn(self._let_clients_go)

    def _let_clients_go(self) -> None:
        if app := getattr(self, "wsgi", None):
            from turnlane.features.streams.watching import Watcher

            app.extensions["turnlane"].one(Watcher).close()
        while self._idle:
            # To gunicorn this is a client that has hung up.
            self._idle.pop().kill(ConnectionResetError(errno.ECONNRESET, "The server is stopping"))


class WebServer(BaseApplication):  # type: ignore[misc]
    def __init__(self, settings: Settings, config: Config, host: str, port: int, processes: int) -> None:
        self._settings = settings
        self._config = config
        connections = settings.max_waiting_clients + _SPARE_CONNECTIONS
        _raise_file_limit(connections + 1000)
        self._options = {
            "bind": f"[{host}]:{port}" if ":" in host else f"{host}:{port}",
            "workers": processes,
            "worker_class": _Worker,
            "worker_connections": connections,
            # Longer than a load balancer's usual 60 s, so it is never we who close a connection it is reusing.
            "keepalive": 75,
            "graceful_timeout": 10,
            # A session id of 256 four-byte characters, percent-encoded twice over in a path and a cursor.
            "limit_request_line": 8190,
            "control_socket_disable": True,
            "loglevel": "warning",
        }
        super().__init__()

    def load_config(self) -> None:
        for name, value in self._options.items():
            self.cfg.set(name, value)

    def load(self) -> Any:
        from turnlane.features.status.reading import SAMPLING_SECONDS, sample_if_no_worker
        from turnlane.process.loops import start_loop
        from turnlane.queue.backend import Backend
        from turnlane.web.app import create_app

        configure_logging(self._settings)
        start_tracing("turnlane-web")
        backend = Backend(self._settings, self._config)
        app = create_app(backend)
        start_loop("samples", lambda: sample_if_no_worker(backend.db), SAMPLING_SECONDS)
        settle_garbage_collector()
        return app


def _raise_file_limit(wanted: int) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    allowed = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
    if soft != resource.RLIM_INFINITY and soft < allowed:
        resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))

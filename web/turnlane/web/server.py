"""Runs the application under gunicorn with gevent.

Nothing that touches a socket may be imported here: psycopg, imported before gevent has patched the
process, would block every request for the length of each query.
"""

import resource
import signal
import sys
from collections.abc import Callable
from typing import Any

import gevent
from gunicorn.app.base import BaseApplication

from turnlane.config.agents import Config
from turnlane.config.settings import Settings
from turnlane.process.garbage import settle_garbage_collector
from turnlane.process.logs import configure_logging
from turnlane.tracing.starting import start_tracing

# Connections beyond the waiting clients, so that health checks and submits still get through.
_SPARE_CONNECTIONS = 2000
_STOP_CHECK_SECONDS = 0.1


class WebServer(BaseApplication):  # type: ignore[misc]
    def __init__(self, settings: Settings, config: Config, host: str, port: int, processes: int) -> None:
        self._settings = settings
        self._config = config
        # Each of gunicorn's processes has its own copy of these two.
        self._requests: set[object] = set()
        self._end_waits: Callable[[], None]
        connections = settings.max_waiting_clients + _SPARE_CONNECTIONS
        _raise_file_limit(connections + 1000)
        self._options = {
            "bind": f"[{host}]:{port}" if ":" in host else f"{host}:{port}",
            "workers": processes,
            "worker_class": "gevent",
            "worker_connections": connections,
            # Longer than a load balancer's usual 60 s, so it is never we who close a connection it is reusing.
            "keepalive": 75,
            "graceful_timeout": 10,
            # A session id of 256 four-byte characters, percent-encoded twice over in a path and a cursor.
            "limit_request_line": 8190,
            "control_socket_disable": True,
            "loglevel": "warning",
            "pre_request": lambda _worker, request: self._requests.add(request),
            "post_request": lambda _worker, request, _environ, _response: self._requests.discard(request),
            "post_worker_init": lambda _worker: self._stop_promptly_on_sigterm(),
        }
        super().__init__()

    def load_config(self) -> None:
        for name, value in self._options.items():
            self.cfg.set(name, value)

    def load(self) -> Any:
        from turnlane.features.status.reading import SAMPLING_SECONDS, sample_if_no_worker
        from turnlane.features.streams.watching import Watcher
        from turnlane.process.loops import start_loop
        from turnlane.queue.backend import Backend
        from turnlane.web.app import create_app

        configure_logging(self._settings)
        start_tracing("turnlane-web")
        backend = Backend(self._settings, self._config, "web")
        app = create_app(backend)
        self._end_waits = app.extensions["turnlane"].one(Watcher).close
        start_loop("samples", lambda: sample_if_no_worker(backend.db), SAMPLING_SECONDS)
        settle_garbage_collector()
        return app

    def _stop_promptly_on_sigterm(self) -> None:
        """On SIGTERM, end all waits and exit as soon as no request is left.

        Open streams and idle connections would each hold gunicorn for the whole graceful timeout.
        """
        stop_accepting: Any = signal.getsignal(signal.SIGTERM)

        def on_sigterm(*arguments: object) -> None:
            stop_accepting(*arguments)
            gevent.spawn(self._exit_after_requests)

        signal.signal(signal.SIGTERM, on_sigterm)

    def _exit_after_requests(self) -> None:
        self._end_waits()
        # A connection that has just been accepted gets a moment to send its request.
        gevent.sleep(_STOP_CHECK_SECONDS)
        while self._requests:
            gevent.sleep(_STOP_CHECK_SECONDS)
        # gevent raises this in the main greenlet, so the process ends as it does when gunicorn is done.
        sys.exit(0)


def _raise_file_limit(wanted: int) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    allowed = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
    if soft != resource.RLIM_INFINITY and soft < allowed:
        resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))

import logging
import os
import socket
import sys
import time

import click

from turnlane.cli.connection import server_settings
from turnlane.cli.database import open_database
from turnlane.cli.versions import agent_version
from turnlane.config.agents_file import load_config
from turnlane.config.callback_addresses import CallbackAddresses
from turnlane.config.settings import Settings
from turnlane.core.errors import Unavailable
from turnlane.core.signing import Signer
from turnlane.features.sessions.integrity import note_signing
from turnlane.process.logs import configure_logging
from turnlane.queue.workers import host_has_live_worker
from turnlane.tracing.spans import flush_traces
from turnlane.tracing.starting import start_tracing

log = logging.getLogger(__name__)


@click.command()
@click.option(
    "--concurrency", default=256, show_default=True, type=click.IntRange(1, 10_000), help="Turns at once."
)
@click.option("--check-config", is_flag=True, help="Load the agents and their code, then exit.")
@click.option("--health", is_flag=True, help="Exit 0 if a worker on this host is alive, else 1.")
def worker(concurrency: int, check_config: bool, health: bool) -> None:
    """Run turns and send callbacks."""
    settings = server_settings()
    if health:
        with open_database(settings) as db, db.connect() as connection:
            if not host_has_live_worker(connection, socket.gethostname()):
                raise Unavailable("No worker on this host is alive.")
        return

    from turnlane.engines.run import AgentRunner
    from turnlane.features.channels.configured import Channels
    from turnlane.features.files.objects import check_store
    from turnlane.features.files.transcribing import check_transcribers

    configure_logging(settings)
    config = load_config(settings.config)
    CallbackAddresses(settings.callback_allow).check_agents(config)
    Channels(config)
    check_transcribers(config)
    check_store(settings)
    # Taken as the code is loaded: the files may change while the worker waits for PostgreSQL.
    versions = {name: agent_version(config, name) for name in sorted(config.agents)}
    runner = AgentRunner(config)
    if check_config:
        return

    from turnlane.bus.connection import refuse_cluster
    from turnlane.queue.backend import Backend
    from turnlane.worker.main import run_worker

    refuse_cluster(settings.require_redis_url())
    start_tracing("turnlane-worker")
    backend = Backend(settings, config, "worker")
    _wait_for_database(settings)
    status = run_worker(backend, runner, versions, concurrency)
    flush_traces()
    sys.stdout.flush()
    # A normal exit would wait for the threads of hung engines.
    os._exit(status)


def _wait_for_database(settings: Settings) -> None:
    while True:
        try:
            with open_database(settings) as db:
                note_signing(db, Signer(settings.signing_keys))
            return
        except Unavailable as error:
            log.warning("Waiting for PostgreSQL", extra={"reason": error.message})
            time.sleep(2)

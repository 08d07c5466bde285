"""The systems that Turnlane is compared with.

Each is a context manager that gives an object with `connect()`, `processes` (names to process ids), and
`await turn(connection, session, text)`, which returns the reply. With `agent="tools"` it is a turn of the
`tools` workload.
"""

from bench.install_peers import PYTHON_PACKAGES, is_installed
from bench.systems import aegra, celery_builds, dbos, langgraph, restate

PEERS = {
    "restate": restate.start,
    "floor": celery_builds.start_floor,
    "textbook": celery_builds.start_textbook,
    "dbos": dbos.start,
    "aegra": aegra.start,
    "langgraph": langgraph.start,
}


def is_available(name):
    return name not in PYTHON_PACKAGES or is_installed(name)

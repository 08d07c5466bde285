"""A pytest plugin that fails a test if it, or a Python process that it starts, tries another host.

A process escapes if it is started with `-I`, or with an environment that lacks our PYTHONPATH.
"""

import os
import sys
import tempfile
from pathlib import Path

import pytest

from tests.support.startup import sitecustomize

STARTUP_FOLDER = str(Path(sitecustomize.__file__).parent)


def pytest_configure(config):
    descriptor, refusals = tempfile.mkstemp(prefix="turnlane-refused-hosts-")
    os.close(descriptor)
    config.add_cleanup(Path(refusals).unlink)
    os.environ[sitecustomize.REFUSALS_VARIABLE] = refusals
    paths = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    if STARTUP_FOLDER not in paths:
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [STARTUP_FOLDER, *paths]))
        sys.addaudithook(sitecustomize.refuse_other_hosts)


@pytest.fixture(autouse=True)
def _no_host_was_refused():
    """Fails the test even if the refusal was caught, or was raised in another process."""
    refusals = Path(os.environ[sitecustomize.REFUSALS_VARIABLE])
    yield
    if refused := refusals.read_text(encoding="utf-8"):
        refusals.write_text("")
        pytest.fail(refused, pytrace=False)

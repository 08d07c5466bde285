"""A pytest plugin that spares the pytest process work which proves nothing."""

import functools
import gc
import os
import re

import httpcore2

_ALL_SLOW = re.compile(r"^pytestmark = \[?pytest\.mark\.slow\b", re.MULTILINE)


def pytest_configure():
    # The agent frameworks import millions of objects, and each full collection would walk them all.
    gc.disable()
    httpcore2.default_ssl_context = _made_once(httpcore2.default_ssl_context)


def pytest_ignore_collect(collection_path, config):
    """The quick tier does not import a file whose tests are all slow."""
    if config.option.markexpr == "not slow" and collection_path.match("test_*.py"):
        return bool(_ALL_SLOW.search(collection_path.read_text(encoding="utf-8"))) or None
    return None


def pytest_collection_finish():
    gc.freeze()
    gc.set_threshold(20_000)
    gc.enable()


def _made_once(make_context):
    """Every HTTP client reads all the trusted certificates, which takes longer than most tests."""
    cached = functools.cache(lambda _environment, **options: make_context(**options))
    return lambda **options: cached((os.getenv("SSL_CERT_FILE"), os.getenv("SSL_CERT_DIR")), **options)

"""A pytest plugin that spares the pytest process work which proves nothing."""

import functools
import gc
import os

import httpcore2


def pytest_configure():
    # The agent frameworks import millions of objects, and each full collection would walk them all.
    gc.disable()
    httpcore2.default_ssl_context = _made_once(httpcore2.default_ssl_context)


def pytest_collection_finish():
    gc.freeze()
    gc.set_threshold(20_000)
    gc.enable()


def _made_once(make_context):
    """Every HTTP client reads all the trusted certificates, which takes longer than most tests."""
    cached = functools.cache(lambda _environment, **options: make_context(**options))
    return lambda **options: cached((os.getenv("SSL_CERT_FILE"), os.getenv("SSL_CERT_DIR")), **options)

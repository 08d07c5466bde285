"""The store at TURNLANE_FILES_URL."""

import sys
from collections.abc import Callable
from datetime import timedelta
from functools import cache
from importlib.util import find_spec
from typing import Any
from uuid import UUID

from turnlane.config.settings import Settings
from turnlane.core.errors import ConfigError, Unavailable


class Objects:
    def __init__(self, url: str) -> None:
        if find_spec("obstore") is None:
            raise ConfigError(
                'TURNLANE_FILES_URL needs a library. In your clone of Turnlane, run: pip install ".[s3]"'
            )
        from obstore.store import from_url

        # The library would otherwise go on trying for minutes, while a customer waits.
        patience: Any = {"max_retries": 2, "retry_timeout": timedelta(seconds=10)}
        options: Any = {"mkdir": True} if url.startswith("file:") else {"retry_config": patience}
        try:
            self._store = from_url(url, **options)
        except Exception as error:
            raise ConfigError(f"TURNLANE_FILES_URL cannot be opened: {str(error).splitlines()[0]}") from None

    def get(self, name: UUID) -> bytes:
        return bytes(_request(lambda: self._store.get(str(name)).bytes()))

    def put(self, name: UUID, data: bytes) -> None:
        _request(lambda: self._store.put(str(name), data, use_multipart=False))

    def delete(self, name: UUID) -> None:
        _request(lambda: self._store.delete(str(name)), may_be_missing=True)


def objects_of(settings: Settings) -> Objects:
    if settings.files_url is None:
        raise Unavailable(
            "This file is in a store, and TURNLANE_FILES_URL is not set.", code="files_unavailable"
        )
    return _open(settings.files_url)


_open = cache(Objects)


def _request(make: Callable[[], Any], may_be_missing: bool = False) -> Any:
    def attempt() -> Any:
        try:
            return make()
        except Exception as error:
            return error

    # The library blocks outside Python, which would stop every request of a web process.
    gevent = sys.modules.get("gevent.monkey")
    is_web = gevent is not None and gevent.is_module_patched("socket")
    result = sys.modules["gevent"].get_hub().threadpool.apply(attempt) if is_web else attempt()
    if isinstance(result, Exception) and not (may_be_missing and isinstance(result, FileNotFoundError)):
        message = f"The store at TURNLANE_FILES_URL has failed ({type(result).__name__})."
        raise Unavailable(message, code="files_unavailable")
    return result


def check_store(settings: Settings) -> None:
    if settings.files_url:
        _open(settings.files_url)

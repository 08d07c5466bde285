"""What the routes of one web process share."""

from collections.abc import Callable
from typing import Any, TypeVar

from flask import current_app

from turnlane.config.callback_addresses import CallbackAddresses
from turnlane.queue.backend import Backend

T = TypeVar("T")


class WebState:
    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.callback_addresses = CallbackAddresses(backend.settings.callback_allow)
        self._made: dict[object, Any] = {}

    def one(self, kind: Callable[[Backend], T]) -> T:
        """This process's one object of that class, such as a feature's cache. It is made on first use."""
        if kind not in self._made:
            self._made[kind] = kind(self.backend)
        made: T = self._made[kind]
        return made


def state() -> WebState:
    found: WebState = current_app.extensions["turnlane"]
    return found

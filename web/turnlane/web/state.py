"""What the routes of one web process share."""

from flask import current_app

from turnlane.core.callback_addresses import CallbackAddresses
from turnlane.operations.backend import Backend
from turnlane.operations.keys import KeyChecker
from turnlane.operations.watching import Watcher


class WebState:
    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.keys = KeyChecker(backend)
        self.callback_addresses = CallbackAddresses(backend.settings.callback_allow)
        self.watcher = Watcher(backend)


def state() -> WebState:
    found: WebState = current_app.extensions["turnlane"]
    return found

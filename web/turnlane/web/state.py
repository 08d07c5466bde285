"""What the routes of one web process share."""

from flask import current_app

from turnlane.core.callback_addresses import CallbackAddresses
from turnlane.features.access import KeyChecker
from turnlane.features.streams import Watcher
from turnlane.queue.backend import Backend


class WebState:
    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.keys = KeyChecker(backend)
        self.callback_addresses = CallbackAddresses(backend.settings.callback_allow)
        self.watcher = Watcher(backend)
        backend.db.keep_functions()


def state() -> WebState:
    found: WebState = current_app.extensions["turnlane"]
    return found

"""A subscription to one Redis channel, which is made again whenever it is lost."""

import time
from collections.abc import Callable
from typing import Any

import redis

from turnlane.bus.connection import connect


class Subscription:
    def __init__(self, url: str, channel: str) -> None:
        self._url = url
        self._channel = channel
        self.connected = False

    def on_message(self, message: bytes) -> None:
        pass

    def on_failure(self) -> None:
        """The connection was lost, or could not be made."""

    def run(self, stopped: Callable[[], bool] = lambda: False) -> None:
        while not stopped():
            try:
                self._listen(stopped)
            except (redis.RedisError, OSError):
                self.on_failure()
                self.connected = False
                time.sleep(0.5)

    def _listen(self, stopped: Callable[[], bool]) -> None:
        pool = connect(self._url, connections=1).connection_pool
        try:
            connection: Any = pool.get_connection()
            connection.send_command("SUBSCRIBE", self._channel)
            while not stopped():
                try:
                    reply = connection.read_response(disconnect_on_error=False)
                except redis.TimeoutError:
                    # Silence may also mean that the server is frozen. In that case this read times out.
                    connection.send_command("PING")
                    reply = connection.read_response()
                self.connected = True
                if reply[0] == b"message":
                    self.on_message(reply[2])
        finally:
            pool.disconnect()

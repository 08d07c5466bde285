"""Slack's Socket Mode, which needs the extra `slack`."""

import logging
import queue
from collections.abc import Callable
from contextlib import closing, suppress

from slack_sdk.socket_mode import SocketModeClient

from turnlane.core import jsonio
from turnlane.core.jsonio import Json
from turnlane.features.channels.events import PlatformError

# The library's lines quote messages and the socket's address, so this logger is outside the tree of loggers.
_SILENT = logging.Logger("slack_sdk", logging.CRITICAL + 1)


class _OneConnection(SocketModeClient):
    def connect_to_new_endpoint(self, force: bool = False) -> None:
        """Do nothing. The caller connects again itself, and only while it is the process that polls."""


def listen(url: str, app_token: str, take: Callable[[Json], None], may_go_on: Callable[[], bool]) -> None:
    """Pass events to `take` until Slack asks for a new connection.

    They are taken on this thread, and so in their order.
    """
    frames = queue.SimpleQueue[str]()
    client = _OneConnection(
        app_token, _SILENT, auto_reconnect_enabled=False, on_message_listeners=[frames.put]
    )
    with closing(client):
        client.wss_uri = url
        client.connect()
        while may_go_on():
            with suppress(queue.Empty):
                frame = jsonio.parse(frames.get(timeout=0.5))
                if frame["type"] == "disconnect":
                    return
                take(frame.get("payload", {}))
                if "envelope_id" in frame:
                    client.send_socket_mode_response({"envelope_id": frame["envelope_id"]})
            if frames.empty() and not client.is_connected():
                raise PlatformError("retry", "connection_error", "The socket to Slack was closed.")

"""Giving new items their rows, which is when they are announced, and dropping the rows of closed ones."""

from turnlane.core import jsonio
from turnlane.queue.backend import Backend

# A batch locks its sessions, whose turns then wait for it, so it is small.
_SESSIONS = 50


def note_inboxes(backend: Backend) -> bool:
    config = backend.config
    urls = jsonio.dumps({name: agent.inbox_url for name, agent in config.agents.items()})
    noted = backend.db.call("note_inboxes", urls=urls, default_agent=config.default_agent, limit=_SESSIONS)
    return bool(noted == _SESSIONS)


def recheck_closed_items(backend: Backend) -> None:
    backend.db.call("recheck_closed_items")

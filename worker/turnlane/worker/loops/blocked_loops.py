"""Notices an event loop that an agent has blocked. Every async agent on it waits meanwhile."""

import logging
import sys
import traceback
from asyncio import AbstractEventLoop

from turnlane.engines import event_loop

log = logging.getLogger(__name__)

CHECK_SECONDS = 1.0
_WARN_AFTER_CHECKS = 2


class BlockedLoops:
    def __init__(self, limit_seconds: float) -> None:
        self._limit = limit_seconds / CHECK_SECONDS
        # Counted in checks, not by the clock, since the whole process may have been frozen.
        self._unanswered: dict[AbstractEventLoop, int] = {}

    def check(self) -> list[AbstractEventLoop]:
        """Returns those that have been blocked for longer than the limit."""
        stuck = []
        for name, loop, thread in event_loop.started():
            missed = self._unanswered.get(loop, 0)
            self._unanswered[loop] = missed + 1
            loop.call_soon_threadsafe(self._unanswered.pop, loop, None)
            if missed == _WARN_AFTER_CHECKS:
                frames = traceback.extract_stack(sys._current_frames()[thread.ident or 0])
                places = [f"{frame.filename}:{frame.lineno}" for frame in frames[-12:]]
                log.warning("An agent is blocking its event loop", extra={"event_loop": name, "at": places})
            if missed > self._limit:
                stuck.append(loop)
        return stuck

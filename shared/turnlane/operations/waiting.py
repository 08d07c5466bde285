"""Long polls: waiting for a turn to end, with no database connection held."""

import time

from turnlane.bus.signals import Signal
from turnlane.core.errors import Unavailable
from turnlane.core.ids import Owner
from turnlane.operations import turns
from turnlane.operations.watching import Watch, Watcher
from turnlane.store.submit import NewTurn
from turnlane.store.turns import Turn


def submit_and_wait(watcher: Watcher, new: NewTurn, seconds: float) -> Turn:
    if not seconds:
        return turns.submit(watcher.backend, new)
    with watcher.watch(new.id, only_end=True) as watch:
        turn = turns.submit(watcher.backend, new)
        if turn.id == new.id:
            return _wait(watcher, watch, new.session.owner, turn, seconds)
    return turn if turn.is_final else wait_for_turn(watcher, new.session.owner, turn.id, seconds)


def wait_for_turn(watcher: Watcher, owner: Owner, turn_id: str, seconds: float) -> Turn:
    """The turn once it has ended, or as it is when the time is up or this process is stopping."""
    if not seconds:
        return turns.get_turn(watcher.backend, owner, turn_id)
    with watcher.watch(turn_id, only_end=True) as watch:
        return _wait(watcher, watch, owner, turns.get_turn(watcher.backend, owner, turn_id), seconds)


def refreshed(watcher: Watcher, owner: Owner, turn: Turn, signal: Signal | None) -> Turn:
    """The turn after a signal. An outage of PostgreSQL must not fail a request that it has accepted."""
    if signal and signal.kind == "done" and signal.payload:
        return Turn(turn.id, signal.status, signal.payload)
    try:
        return turns.get_turn(watcher.backend, owner, turn.id)
    except Unavailable:
        return turn


def _wait(watcher: Watcher, watch: Watch, owner: Owner, turn: Turn, seconds: float) -> Turn:
    deadline = time.monotonic() + seconds
    while not turn.is_final and not watcher.closing and (left := deadline - time.monotonic()) > 0:
        turn = refreshed(watcher, owner, turn, watch.next(left))
    return turn

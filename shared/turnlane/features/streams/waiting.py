"""Long polls: waiting for a turn to end, with no database connection held."""

import time

from turnlane.bus.signals import Signal
from turnlane.core.errors import Unavailable
from turnlane.core.ids import Owner
from turnlane.core.turn import EncodedTurn, TurnStatus
from turnlane.features.streams.watching import Watch, Watcher
from turnlane.queue.submit import NewTurn, submit
from turnlane.queue.turns import get_turn


def submit_and_wait(watcher: Watcher, new: NewTurn, seconds: float) -> EncodedTurn:
    if not seconds:
        return submit(watcher.backend, new)
    with watcher.watch(new.id, only_end=True) as watch:
        turn = submit(watcher.backend, new, with_reason=False)
        if turn.id == new.id:
            return _wait(watcher, watch, new.session.owner, turn, seconds)
    return turn if turn.is_final else wait_for_turn(watcher, new.session.owner, turn.id, seconds)


def wait_for_turn(watcher: Watcher, owner: Owner, turn_id: str, seconds: float) -> EncodedTurn:
    """The turn once it has ended, or as it is when the time is up or the wait is over for another reason."""
    if not seconds:
        return get_turn(watcher.backend, owner, turn_id)
    with watcher.watch(turn_id, only_end=True) as watch:
        return _wait(watcher, watch, owner, get_turn(watcher.backend, owner, turn_id), seconds)


def refreshed(watcher: Watcher, owner: Owner, turn: EncodedTurn, signal: Signal | None) -> EncodedTurn:
    """The turn as it is after a signal, or as it was if PostgreSQL is down.

    An outage must not fail a request whose turn has been accepted.
    """
    if signal and signal.kind == "done" and signal.payload:
        return EncodedTurn(turn.id, TurnStatus(signal.status), signal.payload)
    try:
        return get_turn(watcher.backend, owner, turn.id)
    except Unavailable:
        return turn


def _wait(watcher: Watcher, watch: Watch, owner: Owner, turn: EncodedTurn, seconds: float) -> EncodedTurn:
    deadline = time.monotonic() + seconds
    while not turn.is_final and (left := deadline - time.monotonic()) > 0:
        signal = watch.next(left)
        if watch.is_over and not watcher.closing:
            break
        turn = refreshed(watcher, owner, turn, signal)
        if watch.is_over:
            break
    return turn

"""Runs an attempt in a child process, for a turn whose workers keep dying.

Any turn on a dead worker may have caused the crash. In a child process, the one that did fails alone.
"""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from multiprocessing.connection import Connection, Pipe
from queue import SimpleQueue
from typing import Any

from turnlane.config.agents import Config
from turnlane.core.errors import EngineError
from turnlane.core.jsonio import Json
from turnlane.core.messages import Message
from turnlane.core.step import SavedStep, StepStatus
from turnlane.engines.run import AgentRunner
from turnlane.queue.claim import LeaseLost
from turnlane.runtime.attempt import AttemptHooks, AttemptInput, AttemptResult
from turnlane.runtime.events import Restart, Text
from turnlane.tracing.spans import flush_traces
from turnlane.tracing.starting import start_tracing

AFTER_CRASHES = 2
# A whole worker's turns may arrive here together, and as many interpreters would exhaust memory.
_children = threading.Semaphore(16)


def run(
    config: Config, agent: str, attempt: AttemptInput, hooks: AttemptHooks, on_start: Callable[[], None]
) -> AttemptResult:
    with _children:
        ours, theirs = Pipe()
        command = [sys.executable, "-P", "-m", __name__, str(theirs.fileno())]
        with ours, subprocess.Popen(command, pass_fds=[theirs.fileno()], start_new_session=True) as child:
            theirs.close()
            saved: dict[str, tuple[SavedStep, list[Message]]] = {}
            hooks.on_cancel(lambda: _kill_after_calls(child.kill, saved))
            try:
                ours.send((config, agent, attempt))
                return _serve(ours, hooks, on_start, saved)
            except (EOFError, OSError):
                message = f"This turn crashed the process that ran it (exit status {child.wait()})."
                raise EngineError(message, code="worker_crashed") from None
            finally:
                child.kill()
                child.wait()
                _interrupt(hooks, list(saved.values()))


def _seconds_left(saved: dict[str, tuple[SavedStep, list[Message]]]) -> float:
    """How long the child's calls that must not run twice may still take."""
    running = (step for step, _ in list(saved.values()) if step.status == StepStatus.RUNNING)
    ends = (datetime.fromisoformat(step.unknown_at).timestamp() for step in running if step.unknown_at)
    return max(ends, default=0) - time.time()


def _kill_after_calls(kill: Callable[[], None], saved: dict[str, tuple[SavedStep, list[Message]]]) -> None:
    timer = threading.Timer(_seconds_left(saved), kill)
    timer.daemon = True
    timer.start()


def _interrupt(hooks: AttemptHooks, saved: list[tuple[SavedStep, list[Message]]]) -> None:
    """Mark a dead child's running steps as interrupted. Later attempts would wait for them while this worker lives."""
    for step, _ in saved:
        if step.status == StepStatus.RUNNING:
            with suppress(LeaseLost):
                hooks.save(replace(step, status=StepStatus.INTERRUPTED), saved[-1][1])


def _serve(
    pipe: Connection,
    hooks: AttemptHooks,
    on_start: Callable[[], None],
    saved: dict[str, tuple[SavedStep, list[Message]]],
) -> AttemptResult:
    while True:
        match pipe.recv():
            case ("started",):
                on_start()
            case ("result", AttemptResult() as result):
                return result
            case ("error", message, details):
                raise EngineError(message, **details)
            case ("hook", name, arguments):
                if name == "save":
                    # Put last, so that the last entry has the newest progress.
                    saved.pop(arguments[0].id, None)
                    saved[arguments[0].id] = arguments
                try:
                    pipe.send(getattr(hooks, name)(*arguments))
                except LeaseLost as lost:
                    if name == "save" and arguments[0].status == StepStatus.RUNNING:
                        del saved[arguments[0].id]
                    # Its other calls may finish.
                    if _seconds_left(saved) <= 0:
                        raise
                    pipe.send(lost)


class _ParentHooks(AttemptHooks):
    def __init__(self, pipe: Connection) -> None:
        super().__init__()
        self._pipe = pipe
        self._lock = threading.Lock()
        self._answers: SimpleQueue[Any] = SimpleQueue()
        threading.Thread(target=self._listen, daemon=True).start()

    def emit(self, event: Text | Restart) -> None:
        self._call("emit", event)

    def note(self, step: SavedStep) -> None:
        self._call("note", step)

    def keep_draft(self, kept: int, entries: list[Json]) -> None:
        self._call("keep_draft", kept, entries)

    def save(self, step: SavedStep, progress: list[Message]) -> None:
        self._call("save", step, progress)

    def wait_for_step(self, step: SavedStep) -> SavedStep:
        ended: SavedStep = self._call("wait_for_step", step)
        return ended

    def settle(self, step: SavedStep) -> SavedStep:
        settled: SavedStep = self._call("settle", step)
        return settled

    def before_request(self) -> None:
        self._call("before_request")

    def may_spend(self) -> bool:
        return bool(self._call("may_spend"))

    def read(self, kind: str) -> Json:
        return dict(self._call("read", kind))

    def _call(self, name: str, *arguments: object) -> Any:
        with self._lock:
            self._pipe.send(("hook", name, arguments))
            answer = self._answers.get()
        if isinstance(answer, LeaseLost):
            raise answer
        return answer

    def _listen(self) -> None:
        try:
            while True:
                self._answers.put(self._pipe.recv())
        finally:
            # The worker has died, and nobody else would end this process.
            os.kill(os.getpid(), signal.SIGKILL)


def _main(pipe: Connection) -> None:
    config, agent, attempt = pipe.recv()
    runner, hooks = AgentRunner(config), _ParentHooks(pipe)
    start_tracing("turnlane-worker")
    pipe.send(("started",))
    answer: tuple[object, ...]
    try:
        answer = "result", runner.run(agent, attempt, hooks)
    except EngineError as error:
        details = {"code": error.code, "retryable": error.retryable, "retry_after": error.retry_after}
        answer = "error", error.message, details
    # This process is killed as soon as it has answered.
    flush_traces()
    pipe.send(answer)


if __name__ == "__main__":
    _main(Connection(int(sys.argv[1])))

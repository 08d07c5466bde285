"""Runs an attempt in a child process, for a turn whose workers keep dying.

Every turn on a dead worker is equally suspect. Here only the deadly one can crash, and it fails alone.
"""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from multiprocessing.connection import Connection, Pipe
from queue import SimpleQueue

from turnlane.core.agents import Config
from turnlane.core.attempt import AttemptHooks, AttemptInput, AttemptResult
from turnlane.core.errors import EngineError
from turnlane.core.messages import Message
from turnlane.engines.run import AgentRunner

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
            hooks.on_cancel(child.kill)
            try:
                ours.send((config, agent, attempt))
                return _serve(ours, hooks, on_start)
            except (EOFError, OSError):
                message = f"This turn crashed the process that ran it (exit status {child.wait()})."
                raise EngineError(message, code="worker_crashed") from None
            finally:
                child.kill()


def _serve(pipe: Connection, hooks: AttemptHooks, on_start: Callable[[], None]) -> AttemptResult:
    while True:
        match pipe.recv():
            case ("started",):
                on_start()
            case ("result", AttemptResult() as result):
                return result
            case ("error", message, details):
                raise EngineError(message, **details)
            case ("hook", name, arguments):
                getattr(hooks, name)(*arguments)
                pipe.send(None)


class _ParentHooks(AttemptHooks):
    def __init__(self, pipe: Connection) -> None:
        super().__init__()
        self._pipe = pipe
        self._lock = threading.Lock()
        self._answers: SimpleQueue[None] = SimpleQueue()
        threading.Thread(target=self._listen, daemon=True).start()

    def emit_text(self, text: str) -> None:
        self._call("emit_text", text)

    def restart_text(self) -> None:
        self._call("restart_text")

    def save_progress(self, messages: list[Message]) -> None:
        self._call("save_progress", messages)

    def before_request(self) -> None:
        self._call("before_request")

    def _call(self, name: str, *arguments: object) -> None:
        with self._lock:
            self._pipe.send(("hook", name, arguments))
            self._answers.get()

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
    pipe.send(("started",))
    try:
        pipe.send(("result", runner.run(agent, attempt, hooks)))
    except EngineError as error:
        details = {"code": error.code, "retryable": error.retryable, "retry_after": error.retry_after}
        pipe.send(("error", error.message, details))


if __name__ == "__main__":
    _main(Connection(int(sys.argv[1])))

"""The event loops of this process, on which agents' async code runs while its caller's thread waits."""

import asyncio
import contextvars
import os
import queue
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from typing import Any, NamedTuple, TypeVar

from turnlane.core.errors import EngineError
from turnlane.engines.failures import cancelled
from turnlane.runtime.attempt import AttemptHooks

T = TypeVar("T")


class NamedLoop(NamedTuple):
    name: str
    loop: asyncio.AbstractEventLoop
    thread: threading.Thread


_loops: dict[tuple[int, str], NamedLoop] = {}
_name = contextvars.ContextVar("turnlane_event_loop", default="shared")
_finishing_until = contextvars.ContextVar("turnlane_finishing_until", default=0.0)
_starting = threading.Lock()
_END = object()


def wait_for(awaitable: Awaitable[T], hooks: AttemptHooks) -> T:
    """Run `awaitable` on the agent's loop and return its result. A cancel of the attempt ends the wait at once."""

    async def produce(put: Callable[[T], None]) -> None:
        put(await awaitable)

    if _running_loop() is _loop():
        getattr(awaitable, "close", lambda: None)()
        raise _blocking_call()
    with closing(_consume(produce, hooks)) as results:
        return next(results)


def run_to_end(
    awaitable: Awaitable[T], hooks: AttemptHooks | None = None, loop: asyncio.AbstractEventLoop | None = None
) -> T:
    """Run `awaitable` and, unlike `wait_for`, wait until it has really ended, so that it can be saved or redone.

    With `hooks`, the attempt's cancel is passed on to it, once the time that `finishing` has given is over.
    """
    loop, ended, until = loop or _loop(), Future[T](), _finishing_until.get()

    async def run() -> None:
        if hooks and (task := asyncio.current_task()):

            def cancel() -> None:
                if not task.done():
                    loop.call_soon_threadsafe(lambda: loop.call_later(until - time.monotonic(), task.cancel))

            hooks.on_cancel(cancel)
        try:
            ended.set_result(await awaitable)
        except BaseException as error:
            ended.set_exception(cancelled() if isinstance(error, asyncio.CancelledError) else error)

    if _running_loop() is loop:
        getattr(awaitable, "close", lambda: None)()
        raise _blocking_call()
    if hooks:
        hooks.loop = loop
    asyncio.run_coroutine_threadsafe(run(), loop)
    return ended.result()


@contextmanager
def finishing(seconds: float) -> Iterator[None]:
    """Work that `run_to_end` starts from here is not cancelled for this long."""
    token = _finishing_until.set(time.monotonic() + seconds)
    try:
        yield
    finally:
        _finishing_until.reset(token)


def time_to_finish() -> float:
    """The seconds that are left of what `finishing` has given, or 0."""
    return max(_finishing_until.get() - time.monotonic(), 0)


def _blocking_call() -> EngineError:
    message = "Async code cannot wait for async work this way. Use `await turn.astep` or `acall_tool`."
    return EngineError(message, code="blocking_call")


def start_thread(work: Callable[[], T]) -> Future[T]:
    """Run `work` on a new thread, with the caller's context variables.

    The thread is a daemon, since a hung tool must not keep the process alive.
    """
    ended = Future[T]()
    ended.set_running_or_notify_cancel()

    def run() -> None:
        try:
            ended.set_result(work())
        except BaseException as error:
            ended.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=(run,), daemon=True).start()
    return ended


async def in_thread(work: Callable[[], T]) -> T:
    """Run `work` on a new thread and await its result. Cancelling the caller does not stop `work`."""
    return await asyncio.wrap_future(start_thread(work))


def current() -> asyncio.AbstractEventLoop:
    """Return the loop that the caller is running on, or else the agent's loop."""
    return _running_loop() or _loop()


def _running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


class Threads(ThreadPoolExecutor):
    """An executor that starts a thread for each call.

    Frameworks run sync tools on the loop's executor, and the usual one has only a few threads for all turns.
    """

    def submit(self, function: Callable[..., T], /, *arguments: Any, **keywords: Any) -> Future[T]:
        return start_thread(lambda: function(*arguments, **keywords))


def iterate(items: AsyncIterator[T], hooks: AttemptHooks) -> Generator[T, None, None]:
    """Iterate over an async generator from this thread.

    One task runs the whole generator, as context variables and cancel scopes require.
    """

    async def produce(put: Callable[[T], None]) -> None:
        try:
            async for item in items:
                put(item)
                # A generator that never awaits could not be cancelled, and would stall every other agent.
                await asyncio.sleep(0)
        finally:
            if close := getattr(items, "aclose", None):
                await close()

    return _consume(produce, hooks)


def _consume(
    produce: Callable[[Callable[[T], None]], Awaitable[None]], hooks: AttemptHooks
) -> Generator[T, None, None]:
    results: queue.SimpleQueue[tuple[Any, BaseException | None]] = queue.SimpleQueue()

    async def run() -> None:
        try:
            await produce(lambda item: results.put((item, None)))
        except BaseException as error:
            results.put((_END, error))
        else:
            results.put((_END, None))

    hooks.loop = _loop()
    task = asyncio.run_coroutine_threadsafe(run(), hooks.loop)

    def stop() -> None:
        task.cancel()
        results.put((_END, cancelled()))

    hooks.on_cancel(stop)
    try:
        while True:
            item, error = results.get()
            if error is not None:
                raise error
            if item is _END:
                return
            yield item
    finally:
        task.cancel()


@contextmanager
def using(name: str) -> Iterator[None]:
    """Async code that is started from here runs on the loop of this name."""
    token = _name.set(name)
    try:
        yield
    finally:
        _name.reset(token)


def started() -> list[NamedLoop]:
    return [each for (pid, _), each in list(_loops.items()) if pid == os.getpid()]


def _loop() -> asyncio.AbstractEventLoop:
    # A forked child inherits the loops but not the threads that run them.
    key = os.getpid(), _name.get()
    with _starting:
        if key not in _loops:
            loop = asyncio.new_event_loop()
            loop.set_default_executor(Threads())
            thread = threading.Thread(target=_run_for_ever, args=(loop,), name="agent-loop", daemon=True)
            thread.start()
            _loops[key] = NamedLoop(key[1], loop, thread)
        return _loops[key].loop


def _run_for_ever(loop: asyncio.AbstractEventLoop) -> None:
    while True:
        # sys.exit() in a task that an agent started would otherwise stop the loop for every agent.
        with suppress(SystemExit, KeyboardInterrupt):
            loop.run_forever()

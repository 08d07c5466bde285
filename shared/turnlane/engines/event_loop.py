"""The one event loop of this process, on which agents' async code runs while its caller's thread waits."""

import asyncio
import os
import queue
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Generator
from contextlib import closing, suppress
from typing import Any, TypeVar

from turnlane.core.attempt import AttemptHooks
from turnlane.engines.failures import cancelled

T = TypeVar("T")

_loops: dict[int, asyncio.AbstractEventLoop] = {}
_starting = threading.Lock()
_END = object()


def wait_for(awaitable: Awaitable[T], hooks: AttemptHooks) -> T:
    async def produce(put: Callable[[T], None]) -> None:
        put(await awaitable)

    with closing(_consume(produce, hooks)) as results:
        return next(results)


def iterate(items: AsyncIterator[T], hooks: AttemptHooks) -> Generator[T, None, None]:
    """One task runs the whole generator, as context variables and cancel scopes need."""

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

    task = asyncio.run_coroutine_threadsafe(run(), _loop())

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


def _loop() -> asyncio.AbstractEventLoop:
    # A forked child inherits the loop but not the thread that runs it.
    pid = os.getpid()
    with _starting:
        if pid not in _loops:
            _loops[pid] = loop = asyncio.new_event_loop()
            threading.Thread(target=_run_for_ever, args=(loop,), name="agent-loop", daemon=True).start()
        return _loops[pid]


def _run_for_ever(loop: asyncio.AbstractEventLoop) -> None:
    while True:
        # sys.exit() in a task that an agent started would otherwise stop the loop for every agent.
        with suppress(SystemExit, KeyboardInterrupt):
            loop.run_forever()

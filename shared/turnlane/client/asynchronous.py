"""The asyncio client."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Coroutine
from contextlib import aclosing
from typing import Any, Concatenate, ParamSpec, Self, cast

import httpx2

from turnlane.client import (
    attachments,
    calls,
    files,
    inbox,
    later,
    listings,
    rollouts,
    streams,
    tasks,
    tool_calls,
    trail,
)
from turnlane.client.base import BaseClient, Resource, documented_as
from turnlane.client.exchange import LIMITS, Outcome, Plan, Server, T
from turnlane.client.streams import Event

P = ParamSpec("P")
_Self = Resource[httpx2.AsyncClient]


async def _run(http: httpx2.AsyncClient, plan: Plan[T]) -> T:
    outcome: Outcome | None = None
    while True:
        try:
            step = plan.send(outcome)
        except StopIteration as end:
            return cast(T, end.value)
        if isinstance(step, httpx2.Request):
            try:
                outcome = await http.send(step)
            except httpx2.TransportError as error:
                outcome = error
        else:
            await asyncio.sleep(step)


def _call(
    plan: Callable[Concatenate[Server, P], Plan[T]],
) -> Callable[Concatenate[_Self, P], Coroutine[Any, Any, T]]:
    async def method(self: _Self, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await _run(self._http, plan(self._server, *args, **kwargs))

    return documented_as(plan, method)


def _pages(start: Callable[P, listings.Listing[T]]) -> Callable[Concatenate[_Self, P], AsyncIterator[T]]:
    async def method(self: _Self, /, *args: P.args, **kwargs: P.kwargs) -> AsyncIterator[T]:
        listing = start(*args, **kwargs)
        while listing.has_more:
            for item in await _run(self._http, listing.next_page(self._server)):
                yield item

    return documented_as(start, method)


def _events(
    plan: Callable[Concatenate[Server, P], Plan[streams.Stream]],
) -> Callable[Concatenate[_Self, P], AsyncGenerator[Event, None]]:
    async def method(self: _Self, /, *args: P.args, **kwargs: P.kwargs) -> AsyncGenerator[Event, None]:
        stream = await _run(self._http, plan(self._server, *args, **kwargs))
        outcome: Outcome
        while True:
            try:
                async with aclosing(await self._http.send(stream.request(), stream=True)) as outcome:
                    if stream.has_events(outcome):
                        async for sent in httpx2.EventSource(outcome, streams.MAX_EVENT_BYTES):
                            if event := stream.read(sent):
                                yield event
                            if stream.ended:
                                return
                    elif stream.ended:
                        return
                    else:
                        await outcome.aread()
            except httpx2.TransportError as error:
                outcome = error
            await asyncio.sleep(stream.delay_after(outcome))

    return documented_as(plan, method)


class AsyncTurns(_Self):
    get = _call(calls.get_turn)
    cancel = _call(calls.cancel_turn)
    retry = _call(calls.retry_turn)
    try_now = _call(calls.try_turn_now)
    regenerate = _call(calls.regenerate_turn)
    feedback = _call(rollouts.feedback)
    steps = _pages(listings.steps)


class AsyncSessions(_Self):
    get = _call(calls.get_session)
    patch = _call(calls.patch_session)
    pause = _call(calls.pause_session)
    resume = _call(calls.resume_session)
    delete = _call(calls.delete_session)
    delete_message = _call(calls.delete_message)
    fork = _call(calls.fork_session)
    append = _call(calls.append_messages)
    reply = _call(calls.reply_as_person)
    diagnose = _call(calls.diagnose_session)
    list = _pages(listings.sessions)
    search = _pages(listings.search)
    messages = _pages(listings.messages)
    turns = _pages(listings.turns)
    stream = _events(streams.session_events)


class AsyncApprovals(_Self):
    get = _call(later.get_approval)
    decide = _call(later.decide)
    list = _pages(later.approvals)


class AsyncInbox(_Self):
    get = _call(inbox.get)
    assign = _call(inbox.assign)
    dismiss = _call(inbox.dismiss)
    list = _pages(inbox.every)


class AsyncFiles(_Self):
    upload = _call(attachments.upload)
    content = _call(attachments.content)


class AsyncCalls(_Self):
    get = _call(tool_calls.get)
    resolve = _call(tool_calls.resolve)
    list = _pages(tool_calls.every)


class AsyncTasks(_Self):
    get = _call(tasks.get)
    cancel = _call(tasks.cancel)
    list = _pages(tasks.every)


class AsyncSchedules(_Self):
    create = _call(later.add_schedule)
    delete = _call(later.remove_schedule)
    list = _pages(later.schedules)


class AsyncMemory(_Self):
    get = _call(later.get_memory)
    put = _call(later.put_memory)
    delete = _call(later.delete_memory)
    list = _pages(later.memory)


class AsyncRollouts(_Self):
    start = _call(rollouts.start)
    get = _call(rollouts.get)
    stop = _call(rollouts.stop)
    samples = _call(rollouts.samples)
    list = _pages(rollouts.every)


class AsyncClient(BaseClient[httpx2.AsyncClient]):
    """`Client` for asyncio: await its calls, and read its lists and streams with `async for`."""

    chat = _call(calls.chat)
    submit = _call(calls.submit)
    send_event = _call(later.send_event)
    answer = _call(later.answer)
    wait = _call(calls.wait)
    preview_file = _call(files.preview_file)
    request = _call(calls.request)
    paginate = _pages(listings.paginate)
    scopes = _pages(listings.scopes)
    stream = _events(streams.turn_events)
    usage = _pages(rollouts.usage)
    budget = _call(rollouts.budget)
    channels = _pages(attachments.channels)
    audit = _pages(trail.every)

    @property
    def rollouts(self) -> AsyncRollouts:
        return AsyncRollouts(self._server, self._http)

    @property
    def turns(self) -> AsyncTurns:
        return AsyncTurns(self._server, self._http)

    @property
    def approvals(self) -> AsyncApprovals:
        return AsyncApprovals(self._server, self._http)

    @property
    def inbox(self) -> AsyncInbox:
        return AsyncInbox(self._server, self._http)

    @property
    def files(self) -> AsyncFiles:
        return AsyncFiles(self._server, self._http)

    @property
    def calls(self) -> AsyncCalls:
        return AsyncCalls(self._server, self._http)

    @property
    def tasks(self) -> AsyncTasks:
        return AsyncTasks(self._server, self._http)

    @property
    def schedules(self) -> AsyncSchedules:
        return AsyncSchedules(self._server, self._http)

    @property
    def memory(self) -> AsyncMemory:
        return AsyncMemory(self._server, self._http)

    @property
    def sessions(self) -> AsyncSessions:
        return AsyncSessions(self._server, self._http)

    async def aclose(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def _new_http(self) -> httpx2.AsyncClient:
        return httpx2.AsyncClient(limits=LIMITS)

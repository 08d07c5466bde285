"""The blocking client."""

import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from typing import Concatenate, ParamSpec, Self, cast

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
_Self = Resource[httpx2.Client]


def _run(http: httpx2.Client, plan: Plan[T]) -> T:
    outcome: Outcome | None = None
    while True:
        try:
            step = plan.send(outcome)
        except StopIteration as end:
            return cast(T, end.value)
        if not isinstance(step, httpx2.Request):
            time.sleep(step)
            continue
        try:
            outcome = http.send(step)
        except httpx2.TransportError as error:
            outcome = error


def _follow(http: httpx2.Client, stream: streams.Stream) -> Generator[Event, None, None]:
    outcome: Outcome
    while True:
        try:
            with closing(http.send(stream.request(), stream=True)) as outcome:
                if stream.has_events(outcome):
                    for sent in httpx2.EventSource(outcome, streams.MAX_EVENT_BYTES):
                        if event := stream.read(sent):
                            yield event
                        if stream.ended:
                            return
                elif stream.ended:
                    return
                else:
                    outcome.read()
        except httpx2.TransportError as error:
            outcome = error
        time.sleep(stream.delay_after(outcome))


def _call(plan: Callable[Concatenate[Server, P], Plan[T]]) -> Callable[Concatenate[_Self, P], T]:
    def method(self: _Self, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return _run(self._http, plan(self._server, *args, **kwargs))

    return documented_as(plan, method)


def _pages(start: Callable[P, listings.Listing[T]]) -> Callable[Concatenate[_Self, P], Iterator[T]]:
    def method(self: _Self, /, *args: P.args, **kwargs: P.kwargs) -> Iterator[T]:
        listing = start(*args, **kwargs)
        while listing.has_more:
            yield from _run(self._http, listing.next_page(self._server))

    return documented_as(start, method)


def _events(
    plan: Callable[Concatenate[Server, P], Plan[streams.Stream]],
) -> Callable[Concatenate[_Self, P], Generator[Event, None, None]]:
    def method(self: _Self, /, *args: P.args, **kwargs: P.kwargs) -> Generator[Event, None, None]:
        return _follow(self._http, _run(self._http, plan(self._server, *args, **kwargs)))

    return documented_as(plan, method)


class Turns(_Self):
    get = _call(calls.get_turn)
    cancel = _call(calls.cancel_turn)
    retry = _call(calls.retry_turn)
    try_now = _call(calls.try_turn_now)
    regenerate = _call(calls.regenerate_turn)
    feedback = _call(rollouts.feedback)
    steps = _pages(listings.steps)


class Sessions(_Self):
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


class Approvals(_Self):
    get = _call(later.get_approval)
    decide = _call(later.decide)
    list = _pages(later.approvals)


class Inbox(_Self):
    get = _call(inbox.get)
    assign = _call(inbox.assign)
    dismiss = _call(inbox.dismiss)
    list = _pages(inbox.every)


class Files(_Self):
    upload = _call(attachments.upload)
    content = _call(attachments.content)


class Calls(_Self):
    get = _call(tool_calls.get)
    resolve = _call(tool_calls.resolve)
    list = _pages(tool_calls.every)


class Tasks(_Self):
    get = _call(tasks.get)
    cancel = _call(tasks.cancel)
    list = _pages(tasks.every)


class Schedules(_Self):
    create = _call(later.add_schedule)
    delete = _call(later.remove_schedule)
    list = _pages(later.schedules)


class Memory(_Self):
    get = _call(later.get_memory)
    put = _call(later.put_memory)
    delete = _call(later.delete_memory)
    list = _pages(later.memory)


class Rollouts(_Self):
    start = _call(rollouts.start)
    get = _call(rollouts.get)
    stop = _call(rollouts.stop)
    samples = _call(rollouts.samples)
    list = _pages(rollouts.every)


class Client(BaseClient[httpx2.Client]):
    """Talks to a Turnlane server. One client can serve many threads."""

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
    def rollouts(self) -> Rollouts:
        return Rollouts(self._server, self._http)

    @property
    def turns(self) -> Turns:
        return Turns(self._server, self._http)

    @property
    def approvals(self) -> Approvals:
        return Approvals(self._server, self._http)

    @property
    def inbox(self) -> Inbox:
        return Inbox(self._server, self._http)

    @property
    def files(self) -> Files:
        return Files(self._server, self._http)

    @property
    def calls(self) -> Calls:
        return Calls(self._server, self._http)

    @property
    def tasks(self) -> Tasks:
        return Tasks(self._server, self._http)

    @property
    def schedules(self) -> Schedules:
        return Schedules(self._server, self._http)

    @property
    def memory(self) -> Memory:
        return Memory(self._server, self._http)

    @property
    def sessions(self) -> Sessions:
        return Sessions(self._server, self._http)

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _new_http(self) -> httpx2.Client:
        return httpx2.Client(limits=LIMITS)

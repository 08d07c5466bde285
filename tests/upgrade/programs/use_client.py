"""Calls every method of 0.1.0's clients, and prints the id of the turn that asked for a callback."""

import asyncio
import json
import sys
from datetime import UTC, datetime

from turnlane import sdk

url, scope, callback_url = sys.argv[1:]


def raised(kind, call, *args, **options):
    try:
        call(*args, **options)
    except kind as error:
        return error
    raise AssertionError(f"No {kind.__name__} was raised.")


def use_turns(client):
    assert client.chat("turns", "one", metadata={"a": 1}, idempotency_key="once") == "0: one"
    assert client.submit("turns", "one", idempotency_key="once").seq == 1
    events = list(client.stream("turns", "say Hel;say lo"))
    assert "".join(event.text for event in events) == events[-1].turn.reply() == "Hello"
    assert list(client.stream(events[-1].turn, last_event_id=events[-1].id)) == []

    held = client.submit("turns", "gate never")
    assert raised(sdk.WaitTimeout, client.wait, held, timeout=0.1).turn.id == held.id
    assert raised(sdk.Conflict, client.submit, "turns", "hi", on_busy="reject").code == "session_busy"
    client.turns.cancel(held)
    assert client.wait(held).status == client.turns.get(held.id).status == "cancelled"
    failure = raised(sdk.TurnFailed, client.chat, "turns", "raise no")
    assert failure.code == client.wait(client.turns.retry(failure.turn)).error.code == "engine_error"


def use_sessions(client):
    sessions = client.sessions
    first = client.wait(client.submit("s", "one"))
    assert sessions.pause("s").paused and client.chat("s", "anyone?") == ""
    client.wait(sessions.append("s", [{"role": "assistant", "content": "A person."}]))
    assert not sessions.resume("s").paused
    expiry = datetime(2100, 1, 1, tzinfo=UTC)
    sessions.patch(
        "s", metadata={"plan": "gold"}, state={"n": 1}, instructions="Be brief.", expires_at=expiry
    )
    assert (sessions.get("s").state, sessions.get("s").expires_at) == ({"n": 1}, expiry)
    assert [session.id for session in sessions.list(metadata={"plan": "gold"})] == ["s"]
    assert [turn.seq for turn in sessions.turns("s")] == [1, 2, 3]
    assert [row.message["content"] for row in sessions.messages("s")] == [
        "one",
        "0: one",
        "anyone?",
        "A person.",
    ]

    copy = sessions.fork("s", "copy", turn_id=first.id)
    events = sessions.stream(copy.id)
    assert [next(events).row.message["content"] for _ in range(2)] == ["one", "0: one"]
    sessions.delete(copy.id)
    assert [event.type for event in events] == ["erased"]


def meet_errors(client):
    assert raised(sdk.NotFound, client.scoped("elsewhere").sessions.get, "s").code == "session_not_found"
    assert raised(sdk.InvalidRequest, client.chat, "new", "hi", agent="absent").code == "unknown_agent"
    assert raised(sdk.Conflict, client.chat, "s", "hi", agent="rules").code == "agent_mismatch"
    with sdk.Client(url, "tl_unknown") as stranger:
        assert raised(sdk.Unauthorized, stranger.chat, "s", "hi").code == "invalid_api_key"


async def use_async_client():
    async with sdk.AsyncClient(url, scope=scope) as client:
        assert await client.chat("async", "one") == "0: one"
        events = [event async for event in client.stream("async", "two")]
        assert events[-1].turn.reply() == "2: two"
        assert len([row async for row in client.sessions.messages("async")]) == 4


with sdk.Client(url, scope=scope) as blocking:
    use_turns(blocking)
    use_sessions(blocking)
    meet_errors(blocking)
    assert blocking.request("GET", "/v1/status")["tenant"] == "default"
    assert [session["id"] for session in blocking.paginate("/v1/sessions")] == ["s", "turns"]
    asyncio.run(use_async_client())
    print(json.dumps(blocking.submit("announced", "hello", callback_url=callback_url).id))

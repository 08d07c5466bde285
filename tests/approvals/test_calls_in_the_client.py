import asyncio

import pytest

from turnlane.sdk import AsyncClient, Call, Client, Conflict, NotFound


def test_the_client_lists_reads_and_resolves_an_unknown_call_of_any_scope(desk):
    desk.do(desk.call(amount=5), desk.call("wire"), agent="wiring")
    assert [call.status for call in desk.client.calls.list()] == ["unknown", "succeeded"]
    assert [call.result for call in desk.client.calls.list(tool="refund")] == [f"refunded {desk.id}"]
    with Client(desk.stack.url, desk.stack.key) as staff:
        (call,) = staff.calls.list(status="unknown", session_id=desk.id, all_scopes=True)
        assert isinstance(call, Call) and "at_most_once = false" in call.advice
        assert staff.calls.get(call) == desk.client.calls.get(call.id) == call
        with pytest.raises(NotFound):
            staff.calls.get(call.id)
        resolved = staff.calls.resolve(call, True, note="The bank has it.", resolved_by="ben")
        assert (resolved.status, resolved.resolution.by) == ("succeeded", "ben")
        assert "The bank has it." in desk.wait({"id": resolved.resolution.turn_id})["output_text"]
        with pytest.raises(Conflict):
            staff.calls.resolve(call, False)


def test_the_async_client_does_too(desk):
    async def resolve():
        async with AsyncClient(desk.stack.url, desk.stack.key, scope=desk.scope) as client:
            (call,) = [each async for each in client.calls.list(status="unknown")]
            await client.calls.resolve(call.id, False)
            return await client.calls.get(call)

    desk.do(desk.call("wire"), agent="wiring")
    assert asyncio.run(resolve()).status == "not_made"

"""Responses and conversations of the OpenAI-compatible API."""

from tests.support.api import error_of, ok
from tests.support.model_server import calls
from tests.upgrade.site import Stage


def _respond(api, input, key=None, **fields):
    headers = {"Idempotency-Key": key} if key else {}
    return ok(
        api.http.post("/v1/responses", json={"model": "model", "input": input, **fields}, headers=headers)
    )


def _seen_with(site, text):
    return [message["content"] for message in site.model.requests_for(text)[-1].messages]


def a_chain_of_responses_goes_on_and_branches(site):
    first = _respond(site.api, "chain-1", key="once", instructions="Be kind.", metadata={"a": "b"})
    second = _respond(site.api, "chain-2", previous_response_id=first["id"])
    site.watch(
        *(f"/v1/responses/{one['id']}{rest}" for one in (first, second) for rest in ("", "/input_items"))
    )

    yield Stage.NEW
    api = site.api
    assert (
        _respond(api, "chain-1", key="once", instructions="Be kind.", metadata={"a": "b"})["id"]
        == first["id"]
    )
    _respond(api, "chain-3", previous_response_id=second["id"])
    assert _seen_with(site, "chain-3") == ["chain-1", "echo: chain-1", "chain-2", "echo: chain-2", "chain-3"]
    _respond(api, "branch", previous_response_id=first["id"])
    assert _seen_with(site, "branch") == ["chain-1", "echo: chain-1", "branch"]
    ok(api.http.delete(f"/v1/responses/{second['id']}"))
    error_of(api.http.get(f"/v1/responses/{second['id']}"), 404)


def a_conversation_takes_the_result_of_a_call_left_open(site):
    body = {"items": [{"role": "user", "content": "earlier"}], "metadata": {"topic": "weather"}}
    conversation = ok(site.api.http.post("/v1/conversations", json=body))["id"]
    tools = [{"type": "function", "name": "weather", "parameters": {"type": "object", "properties": {}}}]
    # Since 0.2.0, two user messages in a row are sent as one.
    site.model.on("rain?" if site.release.version == "0.1.0" else "earlier\n\nrain?", calls(("weather", {})))
    [call] = _respond(site.api, "rain?", conversation=conversation, tools=tools)["output"]
    site.watch(f"/v1/conversations/{conversation}", f"/v1/conversations/{conversation}/items")

    yield Stage.NEW
    result = {"type": "function_call_output", "call_id": call["call_id"], "output": "dry"}
    assert _respond(site.api, [result], conversation=conversation, tools=tools)["status"] == "completed"
    *before, last = site.model.requests_for("earlier\n\nrain?")[-1].messages
    assert (last["tool_call_id"], last["content"]) == (call["call_id"], "dry")
    assert "earlier" in before[0]["content"]

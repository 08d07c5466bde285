"""Requests as current clients really send them."""

from tests.support.api import error_of, ok, unique


def complete(shop, session, *texts, key=None, **fields):
    messages = [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(texts)]
    headers = {"Turnlane-Session": session, "Turnlane-History": "whole", "Idempotency-Key": key or unique()}
    body = {"model": "scripted", "messages": messages, **fields}
    return ok(shop.http.post("/v1/chat/completions", json=body, headers=headers))["choices"][0]["message"][
        "content"
    ]


def test_fields_that_cannot_change_the_reply_are_accepted(shop):
    fields = {
        "store": True,
        "service_tier": "flex",
        "prompt_cache_retention": "24h",
        "safety_identifier": "c7",
    }
    assert complete(shop, session := unique(), "hi", **fields) == "0: hi"
    ok(shop.http.post("/v1/responses", json={"model": "scripted", "input": "hi", **fields}))
    include = {"include[]": "computer_call_output.output.image_url"}
    assert len(ok(shop.http.get(f"/v1/conversations/{session}/items", params=include))["data"]) == 2


def test_a_temporary_chat_is_not_kept(shop):
    assert complete(shop, session := f"temporary:{unique()}", "hi") == "0: hi"
    assert shop.http.get(f"/v1/sessions/{session}").status_code == 404


def test_a_client_that_goes_back_to_an_older_branch_is_answered_from_that_one(shop):
    session, red, blue = unique(), ["a", "0: a", "red", "2: red"], ["a", "0: a", "blue", "2: blue"]
    for texts in (["a"], red[:3], blue[:3]):
        complete(shop, session, *texts)
    for branch in (red, blue, [*red, "go on", "4: go on"]):
        reply = complete(shop, session, *branch, "go on")
        assert shop.texts(session) == [*branch, "go on", reply]


def test_copilotkits_request_for_suggestions_starts_no_session(shop):
    forced = {"toolChoice": {"type": "function", "function": {"name": "copilotkitSuggest"}}}
    run = {
        "threadId": unique(),
        "runId": "r",
        "messages": [{"id": "m", "role": "user", "content": "Suggest."}],
    }
    refused = error_of(shop.http.post("/v1/ag-ui", json=run | {"forwardedProps": forced}), 400)
    assert refused["param"] == "forwardedProps.toolChoice"
    assert shop.http.get(f"/v1/sessions/{run['threadId']}").status_code == 404


def test_an_approval_card_on_an_earlier_message_is_answered(shop):
    def send(messages):
        body = {"id": session, "agent": "shop", "messages": messages}
        assert shop.http.post("/v1/ai-sdk/chat", json=body).status_code == 200

    def page():
        return ok(shop.http.get(f"/v1/ai-sdk/chat/{session}/messages"))

    session = unique()
    for number, text in enumerate(("call refund A", "When do you close?")):
        send([*page(), {"id": f"u{number}", "role": "user", "parts": [{"type": "text", "text": text}]}])
    messages = page()
    [card] = (
        part for each in messages[:-1] for part in each["parts"] if part.get("state") == "approval-requested"
    )
    card["state"], card["approval"]["approved"] = "approval-responded", True
    send(messages)
    assert ok(shop.http.get(f"/v1/approvals/{card['approval']['id']}"))["call_status"] == "succeeded"

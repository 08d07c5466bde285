"""The events and errors that came with release 0.2.0: tools, approvals and the front ends' protocols."""

import json

import httpx2

from tests.support.api import ok, path
from tests.support.session_stream import open_stream


def events(api):
    api.append("tools", "Welcome.", wait=60)
    with open_stream(api.http, path("tools", "/events")) as of_session:
        turn = api.run("tools", "A7", agent="shop")
        of_session.until("done", id=turn["id"])
    with open_stream(api.http, f"/v1/turns/{turn['id']}/events") as of_turn:
        of_turn.until("done")
    for event in of_turn.seen:
        if event.kind in ("tool_call", "tool_result", "approval"):
            yield f"event key turn {event.kind}", event.data
    yield "event key session approval", next(e.data for e in of_session.seen if e.kind == "approval")

    question = {"id": "m1", "role": "user", "content": "hello"}
    requests = {
        "ai-sdk/chat": {"id": "ui", "messages": [question | {"parts": [{"type": "text", "text": "hello"}]}]},
        "ag-ui": {"threadId": "thread", "runId": "r1", "messages": [question]},
        "chat/completions": {"model": "scripted", "messages": [question], "stream": True},
    }
    for route, body in requests.items():
        with api.http.stream("POST", f"/v1/{route}", json=body) as sent:
            assert sent.status_code == 200, sent.read()
            for event in httpx2.EventSource(sent):
                if event.data.startswith("{"):
                    data = json.loads(event.data)
                    yield f"event {route} {data.get('type') or data['object']}", data


def errors(api):
    http = api.http
    turn = api.run("refusals", "A8", agent="shop")
    decision = f"/v1/approvals/{turn['approvals'][0]['id']}/decision"
    ok(http.post(decision, json={"approve": False}))
    failed = api.run("paused", "raise no")
    api.patch("paused", paused=True)
    reader = api.stack.cli("keys", "create", "--role", "read", check=True).stdout.split()
    reader = {"Authorization": f"Bearer {next(word for word in reader if word.startswith('tl_'))}"}
    return {
        "another_decision": http.post(decision, json={"approve": True}),
        "retry_while_paused": http.post(f"/v1/turns/{failed['id']}/retry"),
        "wrong_role": http.delete(path("paused"), headers=reader),
        "wrong_cron": http.post(path("refusals", "/schedules"), json={"event": "a", "cron": "never"}),
        **{
            f"absent_from_{kind}": http.get(f"/v1/{kind}/absent")
            for kind in ("approvals", "memory", "rollouts")
        },
    }

"""The surface that /openapi.json leaves out, learnt by using a stack: events, callbacks, errors and metrics."""

import json
from collections import defaultdict

import httpx2

from tests.compatibility.surface import served_tools
from tests.compatibility.surface.rules import json_type
from tests.support.api import Api, ok, path
from tests.support.receiver import Receiver
from tests.support.session_stream import open_stream
from tests.support.waiting import wait_until


def describe_served(stack, scope):
    """The stack needs the scripted agent and callbacks to loopback. `scope` must be unused."""
    samples = defaultdict(list)
    with stack.client(Turnlane_Scope=scope) as http:
        api = Api(stack, http)
        for name, value in (*_streams(api, scope), *_openai_streams(http), *_callbacks(api)):
            samples[name].append(value)
        yield from _errors(api)
        if (stack.folder / "shop.py").exists():
            for name, value in served_tools.events(api):
                samples[name].append(value)
            yield from _describe_errors(served_tools.errors(api))
    for name, values in samples.items():
        yield from describe_samples(name, values)
    for line in stack.http.get("/metrics").text.splitlines():
        if line.startswith("# TYPE "):
            _, _, name, kind = line.split()
            yield f"metric {name}", {"fixed": {"type": kind}}


def describe_samples(name, values, required=False):
    facts = {"flow": "out"} | ({"required": True} if required else {})
    yield name, facts | {"types": sorted(set(map(json_type, values))), "sampled": True}
    objects = [value for value in values if isinstance(value, dict)]
    for field in {field for value in objects for field in value}:
        inner = [value[field] for value in objects if field in value]
        yield from describe_samples(f"{name} {field}", inner, len(inner) == len(objects))
    if items := [item for value in values if isinstance(value, list) for item in value]:
        yield from describe_samples(f"{name} []", items)


def _streams(api, gate):
    token = ok(api.http.post(path("streams", "/tokens"), json={}))["token"]
    with api.stack.client(token) as browser:
        for viewer, http in (("key", api.http), ("token", browser)):
            # The streams open on a running turn, so that every run sees the same events.
            turn = api.start("streams", f"say Lost words @1;gate {gate}-{viewer};retry 0@1;say Kept")
            with (
                open_stream(http, f"/v1/turns/{turn['id']}/events") as of_turn,
                open_stream(http, path("streams", "/events")) as of_session,
            ):
                streams = {"turn": of_turn, "session": of_session}
                for stream in streams.values():
                    stream.until("delta")
                api.open_gate(f"{gate}-{viewer}")
                for stream in streams.values():
                    stream.until("done", id=turn["id"])
            for name, stream in streams.items():
                first_status = next(event for event in stream.seen if event.kind == "status")
                for event in stream.seen:
                    if event.kind != "status" or event is first_status:
                        yield f"event {viewer} {name} {event.kind}", event.data
        yield "token turn", ok(browser.get(f"/v1/turns/{turn['id']}"))
        yield "token turn", ok(browser.post(path("streams", "/turns?wait=60"), json={"input": "raise no"}))
        yield "token messages", ok(browser.get(path("streams", "/messages")))
    with open_stream(api.http, path("streams", "/events")) as stream:
        stream.until("message")
        ok(api.http.delete(path("streams")))
        yield "event key session erased", stream.until("erased").data


def _openai_streams(http):
    for text in ("hello", "raise no"):
        with http.stream(
            "POST", "/v1/responses", json={"model": "scripted", "input": text, "stream": True}
        ) as sent:
            for event in httpx2.EventSource(sent):
                if event.data.startswith("{"):
                    yield f"event openai {event.event}", json.loads(event.data)


def _callbacks(api):
    with Receiver() as receiver:
        url = receiver.url
        api.run("callbacks", "hello", callback_url=url)
        api.run("callbacks", "raise no", callback_url=url)
        api.cancel(api.start("callbacks", "gate never", callback_url=url))
        for count, text in ((4, "hello"), (5, "gate never")):
            conversation = {"id": "a", "messages": [{"role": "user", "content": text}]}
            replay = ok(
                api.http.post("/v1/replays", json={"conversations": [conversation], "callback_url": url})
            )
            if text != "hello":
                ok(api.http.post(f"/v1/replays/{replay['id']}/cancel"))
            wait_until(lambda count=count: len(receiver.accepted()) == count)
        for callback in receiver.accepted():
            yield f"callback {callback.event['type']}", callback.event
            yield (
                "callback headers",
                {name: text for name, text in callback.headers.items() if "webhook" in name},
            )


def _errors(api):
    http, turns = api.http, path("errors", "/turns")
    done = api.run("errors", "hello", key="once")
    held = api.start("errors", "gate never")
    token = {"Authorization": f"Bearer {ok(http.post(path('errors', '/tokens'), json={}))['token']}"}
    responding = {"model": "scripted", "input": "hi"}
    answers = {
        "no_key": httpx2.get(f"{api.stack.url}/v1/sessions", trust_env=False),
        "wrong_key": http.get("/v1/sessions", headers={"Authorization": "Bearer tl_unknown"}),
        "token_on_another_route": http.get("/v1/sessions", headers=token),
        "token_from_another_origin": http.get(
            path("errors", "/messages"), headers=token | {"Origin": "http://a.test"}
        ),
        "wrong_route": http.get("/v1/absent"),
        "wrong_method": http.put(turns),
        "not_json": http.post(turns, content="{"),
        "large_body": http.post(turns, content=b" " * (20 * 2**20 + 1)),
        "unknown_field": api.post("errors", "hi", agnet="rules"),
        "unknown_agent": api.post("another", "hi", agent="absent"),
        "another_agent": api.post("errors", "hi", agent="rules"),
        "busy_session": api.post("errors", "hi", on_busy="reject"),
        "state_of_a_busy_session": http.patch(path("errors"), json={"state": {}}),
        "reused_key": api.post("errors", "other", key="once"),
        "fork_onto_a_session": http.post(path("errors", "/fork"), json={"id": "callbacks"}),
        "retry_of_a_completed_turn": http.post(f"/v1/turns/{done['id']}/retry"),
        "result_with_no_call": api.post("callbacks", [{"role": "tool", "tool_call_id": "a", "content": ""}]),
        "replay_of_nothing": http.post("/v1/replays", json={"sessions": {"agent": "rules-en"}}),
        "unsupported_setting": http.post("/v1/responses", json=responding | {"top_logprobs": 3}),
        "unknown_previous": http.post("/v1/responses", json=responding | {"previous_response_id": "resp_a"}),
        "failed_response": http.post("/v1/responses", json=responding | {"input": "raise no"}),
    }
    for kind in ("sessions", "turns", "deliveries", "replays", "responses", "conversations", "models"):
        answers[f"absent_from_{kind}"] = http.get(f"/v1/{kind}/absent")
    api.cancel(held)
    return _describe_errors(answers)


def _describe_errors(answers):
    for cause, answer in answers.items():
        error = answer.json().get("error") or {}
        facts = {"status": answer.status_code} | {key: error.get(key) for key in ("type", "code", "param")}
        yield f"error {cause}", {"fixed": {key: value for key, value in facts.items() if value is not None}}

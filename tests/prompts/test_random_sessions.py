"""Random sessions through the service, against a server with every rule at once."""

import random

import pytest

from tests.engines.attempts import assistant, calling, result, system, user
from tests.prompts.strict import image, strict
from tests.support.api import FILES, Api, config, ok, path, unique
from tests.support.model_server import ModelServer, hang

TOOLS = """
def look(at: str) -> str:
    "Look at something."
    return {"big": "kettle " * 10_000, "bad": "POISON", "nothing": ""}.get(at, f"saw {at}")
"""
AGENT = """
[agents.{name}]
engine = "openai"
model = "{name}"
base_url = "{url}"
tools = ["tools:look"]
instructions = "Be brief."
"""
ODD = [
    *(user(""), assistant("\n"), user("POISON"), image("dead"), image("a"), image("b"), image("c")),
    *(system("A note."), {"role": "developer", "content": "Another."}, user("Hi") | {"timestamp": 1}),
    *(assistant("Hello") | {"reasoning_content": "foreign"}, assistant("word " * 3000), result("stray")),
    *(
        calling("call_0", arguments='{"at'),
        calling("call_0", "functions.look:0"),
        calling("x", arguments="[]"),
    ),
]
MODELS = ["thinker", "picky", "windowed"]


@pytest.fixture(scope="module")
def server():
    def answer(request):
        (hang() if str(request.text).endswith("hold") and request.body.get("tools") else strict)(request)

    with ModelServer(answer) as running:
        yield running


@pytest.fixture(scope="module")
def api(make_module_stack, server):
    tables = [AGENT.format(name=name, url=server.url) for name in MODELS]
    tables[-1] += 'context = { max_messages = 8, summarize_with = "brief" }\n'
    tables.append(f'[agents.brief]\nengine = "openai"\nmodel = "brief"\nbase_url = "{server.url}"\n')
    tables.append(f'[agents.client]\nengine = "openai"\nmodel = "thinker"\nbase_url = "{server.url}"\n')
    return Api(make_module_stack(config(*tables), FILES | {"tools.py": TOOLS}))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_no_ordinary_message_fails(api, seed):
    rng, session = random.Random(seed), unique()
    imported = [user("Hi"), assistant("") | {"weight": 1}, *rng.sample(ODD[:12], 3)]
    assert ok(api.http.post("/v1/import", json={"conversations": [{"id": session, "messages": imported}]}))
    to = {"agent": rng.choice(MODELS), "handoff": True}

    def hold():
        return api.until(api.submit(session, "hold", **to), status="running")

    for number in range(12):
        match rng.choice(
            ["tool", "tool", "append", "merge", "interrupt", "cancel", "pause", "handoff", "delete"]
        ):
            case "tool":
                api.chat(session, f"look {rng.choice(['here', 'big', 'bad', 'nothing'])}", **to)
            case "append":
                odd = rng.sample([each for each in ODD if each["role"] != "tool"], 3)
                ok(api.http.post(path(session, "/messages"), json={"messages": odd}, params={"wait": 60}))
            case "merge":
                held = hold()
                *_, last = [api.submit(session, text, on_busy="merge", **to) for text in ("one", "two")]
                api.cancel(held)
                assert api.wait(last)["status"] == "completed"
            case "interrupt":
                hold()
                api.chat(session, "No, wait", on_busy="interrupt", agent=to["agent"])
            case "cancel":
                api.cancel(hold())
            case "pause":
                api.patch(session, paused=True)
                api.run(session, "Is anyone there?", **to)
                api.patch(session, paused=False)
            case "handoff":
                api.chat(session, "say Hello", agent="scripted", handoff=True)
                to["agent"] = rng.choice(MODELS)
            case "delete":
                ok(api.http.delete(path(session, f"/messages/{rng.choice(api.rows(session))['id']}")))
        assert api.chat(session, f"Message {number}", **to) == "Fine."


@pytest.mark.slow
def test_a_turn_says_what_its_prompt_gave_up(api):
    session = unique()
    ok(api.http.post(path(session, "/messages"), json={"messages": [image("dead")]}))
    assert api.run(session, "Hi", agent="picky")["prompt_changes"] == ["attachment_removed"]
    assert api.run(unique(), "Hi", agent="picky")["prompt_changes"] == []


@pytest.mark.slow
def test_a_signature_comes_back_from_a_responses_client_that_keeps_the_history(api, server):
    def respond(items):
        return ok(
            api.http.post(
                "/v1/responses", json={"model": "client", "input": items, "tools": [tool], "store": False}
            )
        )

    tool = {"type": "function", "name": "look", "parameters": {"type": "object"}}
    [call] = respond([user("look here")])["output"]
    before = len(server.requests)
    respond(
        [user("look here"), call, {"type": "function_call_output", "call_id": call["call_id"], "output": "x"}]
    )
    assert server.requests[before].messages[1]["tool_calls"][0]["extra_content"] == {"signature": "s"}

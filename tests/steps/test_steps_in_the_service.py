"""Steps through HTTP, Celery and PostgreSQL: what is kept however a turn ends, and who may see it."""

import pytest

from tests.support.api import Api, error_of, ok, path, unique
from tests.support.model_server import calls, fail, hang, say
from tests.support.session_stream import open_stream
from tests.support.waiting import wait_until
from turnlane.sdk import Client


@pytest.fixture(scope="module")
def server(common_stack):
    return common_stack.stand_ins["steps"].model


@pytest.fixture(scope="module")
def api(common_stack):
    return Api(common_stack)


@pytest.fixture
def order():
    """Also the session's id, and the user's message."""
    return unique("order")


def refunding(order, times=1):
    return calls(*[("refund", {"order": order})] * times, text="One moment.")


def stuck_after_a_call(api, server, order, then=None):
    server.on(order, refunding(order), then or hang(), say("Done."))
    turn = api.submit(order, order, agent="shop")
    server.wait_for_requests(2, text=order)
    return turn


@pytest.mark.parametrize("ending", ["fail", "cancel", "pause", "interrupt"])
def test_however_a_turn_ends_its_call_state_and_tokens_are_kept(api, server, order, ending):
    turn = stuck_after_a_call(api, server, order, fail(401) if ending == "fail" else None)
    if ending == "cancel":
        api.cancel(turn)
    elif ending == "pause":
        api.patch(order, paused=True)
    elif ending == "interrupt":
        api.run(order, "never mind", on_busy="interrupt")
    turn = api.wait(turn)
    assert [message["content"] for message in turn["output"]] == ["One moment.", f"refunded {order}"]
    assert (turn["output_text"], turn["usage"]["total_tokens"], turn["cost"]) == (None, 15, None)
    assert api.texts(order)[:3] == [order, "One moment.", f"refunded {order}"]
    assert api.session(order)["state"] == {"refunds": 1}
    if ending in ("fail", "cancel"):
        ok(api.http.post(f"/v1/turns/{turn['id']}/retry?wait=60"), 200)
        assert (api.texts(order)[3:], api.session(order)["state"]) == (["Done."], {"refunds": 1})


def test_an_edited_history_fails_the_turn_and_still_keeps_its_call(api, server, order):
    api.append(order, "Welcome.", wait=60)
    turn = stuck_after_a_call(api, server, order, fail(503, headers={"Retry-After": "600"}))
    api.until(turn, waiting_for="retry")
    api.stack.sql(
        """UPDATE messages SET message = '{"role": "assistant", "content": "Edited."}'
        WHERE session_pk = (SELECT pk FROM sessions WHERE id = %s)""",
        [order],
    )
    api.stack.sql("UPDATE turns SET not_before = NULL WHERE id = %s", [turn["id"]])
    api.stack.sql("UPDATE sessions SET ready_at = now() WHERE id = %s", [order])
    assert api.wait(turn)["error"]["code"] == "integrity_error"
    assert api.texts(order) == ["Edited.", order, "One moment.", f"refunded {order}"]
    assert api.run(order, "again")["error"]["code"] == "integrity_error"
    ok(api.http.delete(path(order)))  # The stack's histories are verified at the end.


def test_tokens_are_credited_to_the_agent_and_the_model_that_spent_them(api, server, order):
    server.on(order, refunding(order), fail(503, headers={"Retry-After": "0"}))
    turn = api.run(order, order, agent="frail")
    with Client(api.stack.url, api.stack.key) as client:
        steps = list(client.turns.steps(turn["id"]))
    assert [(step.attempt, step.agent, step.name, step.status) for step in steps] == [
        (1, "frail", "own", "completed"),
        (1, "frail", "refund", "completed"),
        (1, "frail", "own", "failed"),
        (2, "spender", "gpt-4o", "completed"),
        (2, "spender", "note", "completed"),
    ]
    assert (steps[2].error.code, api.session(order)["state"]) == ("provider_unavailable", {"refunds": 1})
    assert (turn["usage"]["input_tokens"], turn["cost"]) == (110, steps[3].cost)
    metrics = api.http.get("/metrics").text
    assert 'turnlane_input_tokens_total{agent="frail",status="completed"} 10.0' in metrics
    assert 'turnlane_input_tokens_total{agent="spender",status="completed"} 100.0' in metrics


def test_a_schemas_reply_is_on_the_turn_and_a_cut_one_fails(api, server, order):
    server.script(say('{"intent": "ref'), say('{"intent": "refund"}'), say("{"), say("{"))
    assert api.run(order, "sort", agent="sorter")["output_json"] == {"intent": "refund"}
    failed = api.run(order, "sort")
    assert (failed["error"]["code"], failed["usage"]["total_tokens"]) == ("invalid_output", 30)


@pytest.mark.parametrize("of_session", [False, True])
def test_a_stream_resumed_at_any_event_has_each_tool_event_once(api, server, order, of_session):
    server.on(order, refunding(order, times=2), refunding(order), say("Done."))
    turn = api.run(order, order, agent="shop")
    url = path(order, "/events") if of_session else f"/v1/turns/{turn['id']}/events"

    def read(after=None):
        with open_stream(api.http, url, after) as stream:
            stream.until("done")
        return stream.seen

    whole = read()
    tools = [(event.kind[5:], event.data["id"]) for event in whole if event.kind.startswith("tool_")]
    first, second = [("call", "call_1"), ("call", "call_2")], [("result", "call_1"), ("result", "call_2")]
    assert tools == [*first, *second, first[0], second[0]]
    assert whole[0].data.get("turn_id") == (turn["id"] if of_session else None)
    for index, event in enumerate(whole[:-1], 1):
        assert read(event.id) == whole[index:]


@pytest.mark.parametrize("show_tools", [False, True])
def test_a_browser_sees_tools_only_if_its_token_says_so(api, server, order, show_tools):
    token = ok(api.http.post(path(order, "/tokens"), json={"agent": "shop", "show_tools": show_tools}))[
        "token"
    ]
    with api.stack.client(token) as browser, open_stream(browser, path(order, "/events")) as stream:
        turn = stuck_after_a_call(api, server, order)
        if show_tools:
            stream.until("tool_result", content=f"refunded {order}")
        api.cancel(turn)
        stream.until("done")
        reads = [browser.get(url).text for url in (path(order, "/messages"), f"/v1/turns/{turn['id']}")]
        assert browser.get(f"/v1/turns/{turn['id']}/steps").status_code == 403
    assert ["refund" in text for text in (str(stream.seen), *reads)] == [show_tools] * 3


def test_steps_are_their_owners_and_go_with_their_session(api, order):
    turn = api.run(order, order, agent="spender")
    with api.stack.client(Turnlane_Scope="other") as stranger:
        assert error_of(stranger.get(f"/v1/turns/{turn['id']}/steps"), 404)["code"] == "turn_not_found"
    holding = "SELECT 1 FROM steps WHERE steps::text ~ %s"
    assert api.stack.sql(holding, [order])
    ok(api.http.delete(path(order)))
    assert not api.stack.sql(holding, [order])


def test_deleting_a_message_takes_its_text_out_of_the_steps(api, order):
    conversation = ok(api.http.post("/v1/conversations", json={}))["id"]
    ok(
        api.http.post(
            "/v1/responses", json={"model": "spender", "input": order, "conversation": conversation}
        )
    )
    items = f"/v1/conversations/{conversation}/items"
    for item in ok(api.http.get(items))["data"]:
        wait_until(lambda item=item: api.http.delete(f"{items}/{item['id']}").is_success)
    assert not api.stack.sql("SELECT 1 FROM steps WHERE steps::text ~ %s", [order])

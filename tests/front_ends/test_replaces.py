import pytest

from tests.support.api import error_of, ok, path, read_events, unique
from tests.support.waiting import wait_until
from turnlane.sdk import Client


@pytest.fixture
def session():
    return unique()


def test_an_edit_takes_later_turns_out_of_the_history_and_the_state_back(shop, session):
    _, second, third = (shop.run(session, text) for text in ("one", "two", "three"))
    edit = shop.run(session, "deux", replaces=second["id"], key="edit")
    assert shop.run(session, "deux", replaces=second["id"], key="edit") == edit
    assert shop.texts(session) == ["one", "0: one", "deux", "2: deux"]
    assert shop.session(session)["state"] == {"turns": 2}
    assert [turn["replaced_by"] for turn in shop.turns(session)] == [None, edit["id"], edit["id"], None]
    assert (edit["replaces"], shop.get(third)["output_text"]) == (second["id"], "4: three")
    assert error_of(shop.post(session, "again", replaces=second["id"]), 409)["code"] == "turn_replaced"
    fork = shop.http.post(path(session, "/fork"), json={"turn_id": third["id"]})
    assert error_of(fork, 409)["code"] == "turn_replaced"
    assert shop.chat(session, "trois") == "4: trois"


def test_regenerating_keeps_a_state_that_was_set_before_the_turn(shop, session):
    shop.patch(session, state={"customer": 7})
    shop.run(session, "one")
    with Client(shop.stack.url, shop.stack.key) as client:
        for _ in range(2):
            again = client.wait(client.turns.regenerate(list(client.sessions.turns(session))[-1]))
            assert again.reply() == "0: one"
    assert shop.session(session)["state"] == {"customer": 7, "turns": 1}


def test_unfinished_turns_are_cancelled_and_the_sessions_stream_is_told(shop, session):
    first = shop.run(session, "one")
    with shop.http.stream("GET", path(session, "/events")) as response:
        events = read_events(response.iter_lines())
        running = shop.start(session, f"gate {unique()}")
        queued = shop.submit(session, "three")
        assert error_of(shop.post(session, "x", replaces=queued["id"]), 409)["code"] == "session_busy"
        next(event for event in events if event.kind == "done")
        edit = shop.run(session, "uno", replaces=first["id"])
        told = next(event.data for event in events if event.kind == "replaced")
        after = [next(event.data for event in events if event.kind == "message") for _ in range(2)]
    assert told == {"turn_id": edit["id"], "turn_ids": [first["id"], running["id"], queued["id"]]}
    assert [row["message"]["content"] for row in after] == shop.texts(session) == ["uno", "0: uno"]
    assert shop.get(running)["status"] == shop.get(queued)["status"] == "cancelled"
    assert error_of(shop.http.post(f"/v1/turns/{queued['id']}/retry"), 409)["code"] == "turn_replaced"


def test_a_refused_replacement_changes_nothing(shop, session):
    first, foreign = shop.run(session, "one"), shop.run(unique(), "other")
    note = shop.append(session, "A person here.", wait=30)
    assert error_of(shop.post(session, "x", replaces=foreign["id"]), 400)["param"] == "replaces"
    assert error_of(shop.post(session, None, replaces=note["id"]), 400)["code"] == "nothing_to_regenerate"
    assert error_of(shop.post(session, "x", replaces=first["id"], agent="shop"), 409)["param"] == "agent"
    assert shop.texts(session) == ["one", "0: one", "A person here."]


def test_merged_turns_are_regenerated_together(shop, session):
    shop.start(session, f"gate {(gate := unique())};say hi")
    merged = [shop.submit(session, text, on_busy="merge") for text in ("a", "b")]
    shop.open_gate(gate)
    shop.wait(merged[1])
    assert shop.chat(session, None, replaces=merged[0]["id"]) == "2: a\nb"


def test_a_tool_call_is_not_made_again_by_an_edit_or_a_regeneration(shop, session):
    turn = shop.run(session, "call lookup A", agent="shop")
    for text in (None, "call lookup A please"):
        turn = shop.run(session, text, replaces=turn["id"])
        assert turn["output_text"] == 'Result: {"status":"shipped"}'
        assert (shop.tool_runs(session), shop.session(session)["state"]) == (["lookup"], {"looked_up": "A"})
    shop.run(session, "hello", replaces=turn["id"])
    assert shop.session(session)["state"] == {}
    shop.run(session, "call lookup A")
    assert shop.tool_runs(session) == ["lookup", "lookup"]


def test_an_at_most_once_call_is_remembered_until_the_history_has_it_again(shop, session):
    first = shop.run(session, "hello", agent="shop")
    shop.run(session, "call pay A")
    shop.run(session, "hi", replaces=first["id"])
    assert (shop.chat(session, "call pay A"), shop.tool_runs(session)) == ("Result: paid A", ["pay"])
    shop.run(session, "call pay A")
    assert shop.tool_runs(session) == ["pay", "pay"]


def test_an_approved_refund_is_paid_once_however_its_turns_are_replaced(shop, session):
    asking = shop.run(session, "call refund A", agent="shop")
    route = f"/v1/approvals/{asking['approvals'][0]['id']}/decision"
    turn = shop.wait({"id": ok(shop.http.post(route, json={"approve": True}))["decision_turn_id"]})
    for _ in range(2):
        turn = shop.run(session, None, replaces=turn["id"])
        assert turn["output_text"] == "Result: refunded A"
    shop.run(session, "hello", replaces=asking["id"])
    assert (shop.chat(session, "call refund A"), shop.tool_runs(session)) == (
        "Result: refunded A",
        ["refund"],
    )


def test_a_turn_cannot_be_replaced_in_the_middle_of_a_tool_call(shop, session):
    turn = shop.submit(session, f"call pay {(gate := unique('gate'))}", agent="shop")
    wait_until(lambda: shop.tool_runs(session))
    assert error_of(shop.post(session, None, replaces=turn["id"]), 409)["code"] == "session_busy"
    shop.open_gate(gate)
    assert shop.wait(turn)["status"] == "completed"


def test_a_large_image_is_stored_as_a_file_and_a_page_still_resends_and_sees_it(shop, session):
    image = {"type": "file", "mediaType": "image/png", "url": "data:image/png;base64," + "A" * 400_000}
    body = {"id": session, "messages": [{"id": "m1", "role": "user", "parts": [image]}]}
    with shop.stack.client(shop.token(session, allow_images=True)) as browser:
        for _ in range(2):
            assert browser.post("/v1/ai-sdk/chat", json=body).is_success
        assert image["url"] in browser.get(f"/v1/ai-sdk/chat/{session}/messages").text
    [turn] = ok(shop.http.get(path(session, "/turns")))["data"]
    assert turn["input"][0]["content"][0]["file"]["size"] == 300_000


def test_a_browser_sends_an_image_only_if_its_token_allows_that(shop, session):
    def send(url, **options):
        content = [{"type": "image_url", "image_url": {"url": url}}]
        with shop.stack.client(shop.token(session, **options)) as browser:
            return browser.post(
                path(session, "/turns"), json={"input": [{"role": "user", "content": content}]}
            )

    assert send("data:image/png;base64,AAAA").status_code == 400
    assert "data URLs" in error_of(send(shop.model.url, allow_images=True), 400)["message"]
    assert (
        "5 MiB"
        in error_of(send("data:image/png;base64," + "A" * 7_000_000, allow_images=True), 400)["message"]
    )
    turn = shop.wait(ok(send("data:image/png;base64,AAAA", allow_images=True)))
    assert turn["input"][0]["content"][0]["image_url"] == {"url": "data:image/png;base64,AAAA"}

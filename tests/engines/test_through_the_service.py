"""Tools, context and cancels through HTTP, Celery and PostgreSQL."""

import pytest

from tests.engines.attempts import calling, exchanges, result, user
from tests.engines.common_agents import FILES, config
from tests.support.model_server import calls, fail, hang, say
from tests.support.waiting import wait_until
from turnlane.engines.prompt.sequence import NO_RESULT


@pytest.fixture(scope="module")
def server(common_stack):
    return common_stack.stand_ins["engines"].model


@pytest.fixture(scope="module")
def service(common_stack):
    return common_stack


def submit(service, session, text, agent="till", **fields):
    response = service.http.post(
        f"/v1/sessions/{session}/turns", json={"input": text, "agent": agent, **fields}
    )
    return response.raise_for_status().json()["id"]


def ended(service, turn_id):
    return service.http.get(f"/v1/turns/{turn_id}", params={"wait": 60}).json()


def chat(service, session, text, **fields):
    return ended(service, submit(service, session, text, **fields))


def history(service, session):
    rows = service.http.get(f"/v1/sessions/{session}/messages", params={"limit": 1000}).json()["data"]
    return [row["message"] for row in rows]


def refunds(service, order):
    return (service.folder / "refunds.txt").read_text().split().count(order)


@pytest.mark.slow
def test_a_worker_killed_after_a_call_was_saved_does_not_run_it_again(make_stack, common_stack, server):
    agents = config(common_stack.stand_ins["engines"])
    service = make_stack(agents, FILES, env={"TURNLANE_LEASE_SECONDS": 3})
    server.on("refund and hold", calls(("refund", {"order": "killed"}), ("hold", {})), say("Done."))
    turn_id = submit(service, "killed", "refund and hold")
    wait_until(lambda: service.sql("SELECT 1 FROM progress WHERE messages::text ~ 'refunded'"))
    service.workers[-1].kill()
    (service.folder / "released").touch()
    service.start_worker()

    turn = ended(service, turn_id)
    assert (turn["output_text"], refunds(service, "killed")) == ("Done.", 1)
    stored = [message["content"] for message in history(service, "killed")]
    assert stored == ["refund and hold", None, "refunded", "released", "Done."]
    assert len(server.requests_for("refund and hold")) == 2


def test_a_failed_turn_keeps_its_finished_call_for_the_next(service, server):
    server.on("refund and fail", calls(("refund", {"order": "failed"})), fail(401, "no good"))
    turn = chat(service, "failed", "refund and fail")
    assert (turn["status"], turn["error"]["code"]) == ("failed", "provider_unauthorized")
    assert "no good" in turn["error"]["message"]
    chat(service, "failed", "what happened?")
    assert result("call_1", "refunded") in server.requests_for("what happened?")[0].messages


@pytest.mark.parametrize("answered", [True, False])
def test_a_call_for_the_client_is_answered_by_a_later_turn_or_never(service, server, answered):
    session = f"asked-{answered}"
    assert chat(service, session, "which colour?", agent="asker")["output"] == [calling("call_1")]
    answer = [result("call_1", "red")] if answered else "never mind"
    turn = chat(service, session, answer, agent="till", handoff=True)
    assert turn["status"] == "completed"
    assert server.requests[-1].messages[2] == result("call_1", "red" if answered else NO_RESULT)
    assert NO_RESULT not in str(history(service, session))


def test_a_cancel_closes_the_model_connection(service, server):
    server.on("cancel me", hang())
    turn_id = submit(service, "cancelled", "cancel me")
    [request] = server.wait_for_requests(text="cancel me")
    service.http.post(f"/v1/turns/{turn_id}/cancel").raise_for_status()
    assert request.closed.wait(60)
    assert ended(service, turn_id)["status"] == "cancelled"
    assert chat(service, "cancelled", "next")["output_text"] == "echo: next"


def test_the_deadline_closes_a_connection_that_keep_alives_hold_open(service, server):
    server.on("drip", hang(keep_alive=True))
    turn = chat(service, "drip", "drip", agent="hurried")
    assert (turn["status"], turn["error"]["code"]) == ("failed", "timeout")
    assert server.requests_for("drip")[0].closed.wait(60)


def test_the_summary_is_made_once_and_stored(service, server):
    for n in range(7):
        assert chat(service, "long", f"fact {n}", agent="windowed")["status"] == "completed"
    [asked] = [request for request in server.requests if request.body["model"] == "brief"]
    summary = server.requests_for("fact 6")[0].messages[0]
    assert (summary["role"], "fact 0" in summary["content"], "fact 0" in asked.text) == ("system", True, True)
    assert service.sql("SELECT id FROM sessions WHERE sessions::text ~ 'fact 0'") == [("long",)]
    assert len(history(service, "long")) == 14


def test_an_overflow_is_answered_from_a_shorter_window(service, server):
    service.http.post("/v1/sessions/full/messages", json={"messages": exchanges(20)}).raise_for_status()
    server.on("too much", fail(400, {"detail": "maximum context length exceeded"}))
    turn = chat(service, "full", "too much")
    assert (turn["output_text"], turn["attempts"]) == ("echo: too much", 1)
    chat(service, "full", "and then")
    whole, shorter = server.requests_for("too much")
    assert len(shorter.messages) < len(whole.messages) == 41
    assert server.requests_for("and then")[0].messages[0] == shorter.messages[0] != user("q0")
    assert len(history(service, "full")) == 44


def retry(service, turn):
    return service.http.post(f"/v1/turns/{turn['id']}/retry?wait=60").raise_for_status().json()


def test_a_retry_goes_on_from_the_kept_calls_and_stores_the_input_once(service, server):
    server.on("refund once", calls(("refund", {"order": "once"})), fail(401), fail(401), say("Done."))
    first = chat(service, "once", "refund once")
    second = retry(service, first)
    third = retry(service, second)
    assert (second["status"], third["output_text"], refunds(service, "once")) == ("failed", "Done.", 1)
    stored = [message["content"] for message in history(service, "once")]
    assert stored == ["refund once", None, "refunded", "Done."]
    assert retry(service, first)["id"] == second["id"]


def test_a_retry_after_later_turns_sends_the_input_again(service, server):
    server.on("refund late", calls(("refund", {"order": "late"})), fail(401), fail(401), say("It is done."))
    second = retry(service, chat(service, "late", "refund late"))
    chat(service, "late", "something else")
    assert retry(service, second)["input"] == [user("refund late")]

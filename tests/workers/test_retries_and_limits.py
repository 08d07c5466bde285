from datetime import datetime

import pytest

from tests.support.api import FILES, Api, config, error_of, scripted, unique
from tests.support.waiting import wait_until
from turnlane.config.agents import Agent
from turnlane.core.errors import EngineError
from turnlane.runtime.retrying import after_failure

CONFIG = config(
    scripted("twice", max_attempts=2),
    scripted("backed", max_attempts=2, fallback="rules-en"),
    scripted("metered", requests_per_minute=240),
)
LIMITS = {"TURNLANE_MAX_SESSION_BACKLOG": 3, "TURNLANE_MAX_TENANT_BACKLOG": 30}


@pytest.fixture(scope="module")
def api(make_module_stack):
    return Api(make_module_stack(CONFIG, FILES, workers=2, env=LIMITS))


def test_a_retried_turn_keeps_its_place_and_only_its_last_attempt_counts(api):
    session = unique()
    turn, following = api.submit(session, "retry 0.1@1;retry 0@2"), api.submit(session, "next")
    assert api.wait(following)["output_text"] == "2: next"
    assert (api.get(turn)["attempts"], api.get(turn)["error"]) == (3, None)
    assert api.session(session)["state"] == {"turns": 2}


def test_a_turn_waiting_to_be_retried_says_why_and_can_be_cancelled(api):
    session = unique()
    turn = api.until(api.submit(session, "retry 3000"), waiting_for="retry")
    assert turn["last_error"]["code"] and turn["not_before"] > turn["started_at"]
    following = api.submit(session, "next")
    api.cancel(turn)
    assert api.wait(following)["output_text"] == "0: next"


def test_a_turn_fails_after_its_last_attempt_unless_there_is_a_fallback(api):
    failed = api.run(unique(), "retry 0", agent="twice")
    assert (failed["status"], failed["attempts"]) == ("failed", 2)
    saved = api.run(unique(), "retry 0", agent="backed")
    assert (saved["status"], saved["agent"], saved["fallback_agent"]) == ("completed", "backed", "rules-en")


def test_the_default_attempts_outlast_a_two_minute_outage(monkeypatch):
    monkeypatch.setattr("random.uniform", min)
    agent, error = Agent(engine="rules"), EngineError("Down.", retryable=True)
    assert sum(after_failure(agent, error, failures).delay for failures in range(1, agent.max_attempts)) > 120


@pytest.mark.slow
def test_an_agents_rate_holds_across_workers_and_costs_no_attempt(api):
    turns = [api.wait(turn) for turn in [api.submit(unique(), "hi", agent="metered") for _ in range(14)]]
    first_submit = datetime.fromisoformat(turns[0]["created_at"])
    ends = sorted(
        (datetime.fromisoformat(turn["finished_at"]) - first_submit).total_seconds() for turn in turns
    )
    assert all(end >= number * 0.25 for number, end in enumerate(ends))
    assert {(turn["status"], turn["attempts"]) for turn in turns} == {("completed", 1)}


@pytest.mark.slow
def test_a_tenants_cap_holds_its_turns_back_and_nobody_elses(api):
    gate = unique()
    with api.stack.client(api.stack.new_key("capped")) as http:
        api.stack.cli("tenants", "set", "capped", "--max-running", 2, check=True)
        capped = Api(api.stack, http)
        turns = [capped.submit(unique(), f"gate {gate}") for _ in range(6)]
        wait_until(lambda: [capped.get(turn)["waiting_for"] for turn in turns].count("tenant_limit") == 4)
        api.chat(unique(), "another tenant")
        assert capped.status()["backlog"]["running"] == 2
        api.open_gate(gate)
        assert {capped.wait(turn)["status"] for turn in turns} == {"completed"}


def test_a_full_session_gets_429_but_a_repeat_is_still_answered(api):
    session, gate = unique(), unique()
    turns = [api.submit(session, f"gate {gate}", key=f"k{n}") for n in range(3)]
    refused = api.post(session, "one too many")
    assert error_of(refused, 429)["code"] == "backlog_full"
    assert int(refused.headers["Retry-After"]) > 0
    assert api.submit(session, f"gate {gate}", key="k2")["id"] == turns[2]["id"]
    api.open_gate(gate)
    api.wait(turns[2])
    assert api.run(session, "room again")["seq"] == 4


def test_a_full_tenant_gets_429_and_others_do_not(api):
    with api.stack.client(api.stack.new_key("flood")) as http:
        flood = Api(api.stack, http)
        wait_until(lambda: flood.post(unique(), "retry 3000").status_code == 429, interval=0.02)
    assert api.chat(unique(), "hi") == "0: hi"

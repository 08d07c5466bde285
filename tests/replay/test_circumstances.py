"""A stored turn is replayed with what it had at the time, and is unmeasured if that cannot be given."""

import pytest

from tests.replay.installation import conversation, ended, results, start
from tests.support.api import Api, ok
from tests.support.waiting import wait_until
from turnlane.transcripts.comparing.results import outcome
from turnlane.transcripts.comparing.summary import shortfall


@pytest.fixture
def api(site, http):
    return Api(site, http)


def outcomes(http, **settings):
    ended(http, path := start(http, **settings))
    return list(map(outcome, results(http, path)))


def of_sessions(http, agent="clerk", **settings):
    return outcomes(http, agent=agent, sessions={}, **settings)


def remember(http, value):
    ok(http.put("/v1/memory/name", json={"value": value}))


def test_instructions_and_memory_are_as_they_were(api, http):
    for name in ("Ann", "Bo", "Cy"):
        remember(http, name)
        api.patch("s", instructions=f"Greet {name}.")
        api.chat("s", "Who am I?", agent="clerk")
    api.chat("s", "learn Di")
    api.chat("s", "Who am I?")
    remember(http, "Ed")
    assert of_sessions(http) == ["equal"] * 5


def test_a_removed_key_leaves_no_value_and_its_readers_are_unmeasured(api, http, scope):
    remember(http, "Ann")
    api.chat("s", "say hi", agent="careless-clerk")
    api.chat("s", "Who am I?")
    remember(http, "Bo")
    ok(http.delete("/v1/memory/name"))
    assert api.stack.sql("SELECT count(value) FROM past_memory WHERE scope = %s", [scope]) == [(0,)]
    assert of_sessions(http, "careless-clerk") == ["equal", "unmeasured"]


def test_ids_are_new_and_yet_compare(api, http):
    api.chat("s", "ids shown", agent="clerk")
    api.chat("s", "ids")
    assert of_sessions(http) == ["equal", "unmeasured"]


def test_a_secret_has_a_stand_in(api, http):
    api.chat("s", "secret", agent="clerk", secrets={"bank": "token-of-ann"})
    assert of_sessions(http) == ["unmeasured"]


def test_an_attachment_is_compared(api, http):
    api.chat("s", "attach a.txt", agent="clerk")
    ended(http, path := start(http, agent="clerk", sessions={}))
    [result] = results(http, path)
    assert (result["equal"], [each["name"] for each in result["tool_calls"]]) == (True, ["turn.attach"])


@pytest.mark.parametrize("settings", [{}, {"max_tokens": 10**6}], ids=["together", "one at a time"])
def test_a_question_is_answered_as_it_was(api, http, settings):
    api.chat("s", "Book.", agent="asking-clerk")
    api.chat("s", "Aisle")
    api.run("s", None, resume={"n": 1})
    assert of_sessions(http, "asking-clerk", **settings) == ["equal"] * 3
    assert "resume:" in ok(http.get("/v1/sessions/s/scenario"))["yaml"]


def test_a_scenario_expects_a_question_and_answers_it(http):
    turns = [
        {"user": "Book.", "expect": {"question": {"options": ["Window", "Aisle"]}}},
        {"user": "Aisle", "expect": {"question": False}},
        {"resume": {"n": 1}, "expect": {"says": "Booked"}},
    ]
    found = outcomes(http, agent="asking-clerk", scenarios=[{"name": "s", "turns": turns}])
    assert found == ["passed", "broken", "passed"]


def test_a_message_with_no_reply_fails_a_gate_unless_it_is_skipped(http):
    recorded = conversation("c", "say hi", "hi", "say bye")
    verdicts = []
    for skip in (False, True):
        ended(http, path := start(http, recorded, agent="clerk", skip_unanswered=skip))
        verdicts.append(shortfall(ok(http.get(f"{path}/summary")), 1))
    assert "--skip-unanswered" in verdicts[0] and verdicts[1] is None


def test_a_deleted_message_leaves_no_copy_in_a_replay_whose_scope_was_erased(api, http, scope):
    api.open_gate(scope)
    for text in ("say 4111", f"wait {scope}"):
        api.chat("s", text, agent="clerk")
    (api.stack.folder / scope).unlink()
    copies = "SELECT last_seq FROM sessions WHERE hidden AND scope = %s", [scope]
    with api.stack.client(Turnlane_Scope=f"{scope}-tests") as other:
        chosen = {"all_scopes": True, "since": api.session("s")["created_at"]}
        start(other, agent="clerk", sessions=chosen, max_tokens=10**6)
        wait_until(lambda: api.stack.sql(*copies) == [(2,)])
        ok(other.delete("/v1/scope"))
    ok(http.delete(f"/v1/sessions/s/messages/{api.rows('s')[0]['id']}"))
    assert api.stack.sql(*copies) == []


def test_erasure_leaves_no_past_setting_or_value(api, http, scope):
    for name in (f"{scope} Ann", "Bo"):
        remember(http, name)
        api.patch("s", instructions=name)
        api.chat("s", "say hi", agent="clerk")
    kept = "SELECT 1 FROM {0} WHERE {0}::text LIKE '%%' || %s || ' Ann%%'"

    def holders():
        return [
            name for name in ("past_settings", "past_memory") if api.stack.sql(kept.format(name), [scope])
        ]

    assert holders() == ["past_settings", "past_memory"]
    ok(http.delete("/v1/sessions/s"))
    assert "past_settings" not in holders()
    ok(http.delete("/v1/scope"))
    assert holders() == []

import pytest

from tests.replay.installation import conversation, ended, results, start
from tests.support.api import Api, ok
from tests.support.model_server import fail, hang, say
from tests.support.waiting import wait_until
from turnlane.transcripts.comparing.judging import question
from turnlane.transcripts.comparing.results import turn_result
from turnlane.transcripts.comparing.similarity import shortened_differences
from turnlane.transcripts.comparing.summary import shortfall


def test_what_is_said_before_a_tool_call_is_compared():
    def said(text):
        call = {"id": "1", "type": "function", "function": {"name": "cancel", "arguments": "{}"}}
        return [
            {"role": "assistant", "content": text, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "1", "content": "ok"},
            {"role": "assistant", "content": "Done."},
        ]

    sides = {"recorded": said("It is free."), "output": said("It costs $500.")}
    result = turn_result(
        conversation="c", turn=1, input=[{"role": "user", "content": "?"}], status="completed", **sides
    )
    assert (result["equal"], result["reply"]) == (False, "It costs $500.\nDone.")


@pytest.mark.parametrize("lead", ["word " * 20_000, "x" * 50_000 + " "], ids=["words", "one word"])
def test_changes_far_into_a_long_reply_are_shown_to_the_reader_and_the_judge(lead):
    before, after = (
        f"{lead}{one} {'more ' * 3000}{two}" for one, two in (("free", "today"), ("$500", "never"))
    )
    shown = shortened_differences(before, after, 10_000)[1]
    assert [piece.strip() for piece in shown[1::2]] == ["$500", "never"]
    assert len("".join(shown)) < 2000
    result = {"input": "?", "recorded": before, "reply": after, "recorded_tool_calls": [], "tool_calls": []}
    assert "$500" in question(result, [])


def test_a_sample_keeps_instructions_says_what_it_is_of_and_follows_an_erasure(site, http, model, scope):
    api = Api(site, http)
    for name in "abc":
        api.patch(name, instructions="The session's own.")
        api.run(name, scope, agent="instructed")
        api.patch(name, instructions="Those of later turns.")
    path = start(http, agent="instructed", sessions={"sample": 2})
    replay = ended(http, path)
    assert [request.messages[0]["content"] for request in model.requests_for(scope)[3:]] == [
        "The session's own."
    ] * 2
    assert replay["agent_versions"] == [results(http, path)[0]["agent_version"]]
    assert "2 of 3 stored sessions last active from 20" in http.get(f"{path}/report").text
    ok(http.delete(f"/v1/sessions/{results(http, path)[0]['conversation']}"))
    for shown in (ok(http.get(path)), ok(http.get("/v1/replays"))["data"][0]):
        assert (shown["conversations"], shown["turns"], shown["completed"]) == (1, 1, 1)


@pytest.mark.parametrize("mode", ["live", "recorded"])
def test_the_reply_to_an_event_is_history_and_no_part_of_the_reply_before_it(site, http, model, scope, mode):
    api = Api(site, http)
    api.run("s", "one", agent="instructed")
    api.wait(ok(http.post("/v1/sessions/s/turns", json={"event": "The parcel has left."})))
    api.run("s", scope)
    stored = [row["message"] for row in api.rows("s")]
    for source in ({"sessions": {}}, {"conversations": [{"messages": stored}]}):
        path = f"/v1/replays/{ok(http.post('/v1/replays', json={'agent': 'instructed', 'mode': mode, **source}))['id']}"
        ended(http, path)
        assert [result["equal"] for result in results(http, path)] == [True, True]
    live, *replayed = (request.messages for request in model.requests_for(scope))
    assert replayed == [live, live]


def test_failed_turns_count_against_the_share_that_is_equal(http):
    path = start(http, conversation("a", "hi", "hi|1||True"), conversation("b", "need nothing", "x"))
    ended(http, path)
    assert "50.0%" in http.get(f"{path}/report").text


def test_the_list_shows_progress_and_why_a_replay_is_stuck(http, model, scope):
    model.on(scope, fail(503, "Overloaded.", {"Retry-After": "600"}))
    path = start(http, conversation("a", "hi", "x", scope, "y"), agent="instructed")
    listed = wait_until(lambda: (one := ok(http.get("/v1/replays"))["data"][0])["last_error"] and one)
    assert (listed["completed"], listed["waiting_for"]) == (1, "retry")
    assert "Overloaded." in listed["last_error"]["message"]
    ok(http.delete(path))


def test_a_replay_says_that_no_worker_has_its_agent(site, http):
    path = start(http, conversation("a", "hi", "x"), start=False)
    site.sql("UPDATE replays SET agent = 'removed' WHERE id = %s", [path.rpartition("/")[2]])
    assert ok(http.post(f"{path}/start"))["waiting_for"] == "no_worker"
    ok(http.delete(path))


def test_the_server_judges_and_keeps_the_verdicts(site, http, scope):
    changed = conversation("a", "rude", "x", "kind", "y"), conversation("b", "hi", "hi|1||True")
    path = start(http, *changed, judge="judge", mode="recorded")
    assert ended(http, path)["status"] == "completed"
    assert [(result["score"], "verdict" in result) for result in results(http, path)][::2] == [
        (0, True),
        (1, False),
    ]
    assert site.sql("SELECT count(*) FROM replays WHERE scope = %s", [scope]) == [(1,)]

    ok(http.post(f"{path}/judge", json={"judge": "moved"}))
    assert ok(http.get(f"{path}/summary"))["verdicts"] == {"worse": 2}
    ended(http, path)
    summary = ok(http.get(f"{path}/summary"))
    assert (summary["verdicts"], summary["judges"]) == ({"worse": 2}, {"judge": 2})


def test_a_judge_that_gives_no_verdict_leaves_no_mean_score_until_another_has(site, http, model, scope):
    path = start(http, conversation("a", "hi", "hi|1||True"), conversation("b", scope, "x"), judge="moved")
    ended(http, path)
    summary = ok(http.get(f"{path}/summary"))
    assert (summary["score"], summary["unmeasured"], summary["equal"]) == (None, 1, 1)
    assert "not measured on 1 of 2 turns" in http.get(f"{path}/report").text
    assert shortfall(summary, 0) == "The judge gave no verdict on 1 of 2 turns."

    ok(http.post(f"{path}/judge", json={"judge": "judge"}))
    ended(http, path)
    summary = ok(http.get(f"{path}/summary"))
    assert (summary["score"], summary["unmeasured"], summary["judges"]) == (1, 0, {"judge": 1})


def test_a_fallbacks_reply_is_a_failure_of_the_agent_and_can_be_retried(http, model, scope):
    model.on(scope, fail(503, "Overloaded."), say(f"{scope}|1||True"))
    path = start(http, conversation("a", scope, f"{scope}|1||True"), agent="worn-out")
    assert ended(http, path)["failed"] == 1
    (result,) = results(http, path)
    assert (result["status"], result["equal"], result["score"]) == ("failed", None, 0)
    assert 'fallback "counting"' in result["error"]["message"] and "Overloaded." in result["error"]["message"]
    ok(http.post(f"{path}/retry"))
    assert (ended(http, path)["failed"], results(http, path)[0]["equal"]) == (0, True)


def test_a_turn_that_the_baseline_lacks_or_failed_is_not_measured(http):
    old = start(http, conversation("a", "hi", "x"), conversation("b", "need more", "x"), agent="clerk")
    new = start(http, *(conversation(name, "hi", "x") for name in "abc"), agent="clerk")
    ended(http, old), ended(http, new)
    summary = ok(http.get(f"{new}/summary", params={"baseline": old.rpartition("/")[2]}))
    assert (summary["equal"], summary["unmeasured"], summary["score"]) == (1, 2, None)


def test_a_score_from_few_of_the_turns_meets_no_bar(http):
    path = start(http, conversation("a", "hi", "hi|1||True"), *(conversation(name, "hi") for name in "bc"))
    ended(http, path)
    assert shortfall(ok(http.get(f"{path}/summary")), 0.5).startswith("Only 1 of 3 turns have a score.")


def test_progress_counts_the_tokens_of_conversations_that_have_not_ended(http, model, scope):
    model.on(f"{scope} again", hang())
    path = start(http, conversation("a", scope, "x", f"{scope} again", "y"), agent="instructed")
    assert wait_until(lambda: (now := ok(http.get(path)))["completed"] and now)["total_tokens"] == 15
    ok(http.delete(path))


@pytest.mark.slow
def test_every_page_of_a_long_replay_is_judged_once(http):
    path = start(
        http, *(conversation(f"c{n}", *["hi", "x"] * 30) for n in range(7)), agent="moved", judge="judge"
    )
    ended(http, path)
    assert ok(http.get(f"{path}/summary"))["verdicts"] == {"same": 210}
    assert {row["agent"]: row["turns"] for row in ok(http.get("/v1/usage?group_by=agent"))["data"]}[
        "judge"
    ] == 210


def test_a_replay_stops_at_the_tenants_budget_and_goes_on_when_it_is_raised(site, scope):
    with site.client(site.new_key(scope)) as http:
        # Each of the stand-in's calls costs 0.00007.
        site.sql("UPDATE tenants SET budget = 0.0001 WHERE name = %s", [scope])
        path = start(http, conversation("a", *["hi", "x"] * 4), agent="model")
        stopped = ended(http, path)
        assert (stopped["stop_reason"], stopped["completed"]) == ("budget_exceeded", 2)
        ok(http.post(f"{path}/retry"), 429)
        site.sql("UPDATE tenants SET budget = 1 WHERE name = %s", [scope])
        ok(http.post(f"{path}/retry"))
        assert ended(http, path)["completed"] == 4

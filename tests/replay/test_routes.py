import pytest

from tests.replay.installation import asking, ended, results, start, unique
from tests.support.waiting import wait_until


def test_a_draft_takes_each_batch_once_and_runs_when_started(http):
    path = start(http, asking("a", "x"), start=False)
    batch = {"offset": 1, "conversations": [asking("b", "y", "z")]}
    assert [http.post(f"{path}/conversations", json=batch).json()["turns"] for _ in range(2)] == [3, 3]
    assert http.post(f"{path}/conversations", json=batch | {"offset": 5}).status_code == 409
    assert http.get(path).json()["status"] == "draft"
    http.post(f"{path}/start").raise_for_status()
    assert http.post(f"{path}/conversations", json=batch | {"offset": 2}).status_code == 409
    assert ended(http, path)["completed"] == 3
    first = http.get(f"{path}/results?limit=2").json()
    rest = http.get(f"{path}/results", params={"after": first["last_id"]}).json()
    assert (first["has_more"], rest["has_more"]) == (True, False)
    assert [result["input"] for result in first["data"] + rest["data"]] == ["x", "y", "z"]


def test_an_idempotency_key_makes_one_replay(http):
    body, key = {"conversations": [asking("a", "x")]}, {"Idempotency-Key": "once"}
    first, again = (http.post("/v1/replays", json=body, headers=key).json() for _ in range(2))
    assert (again["id"], again["turns"], again["agent"]) == (first["id"], 1, "rules")
    assert http.post("/v1/replays", json=body | {"mode": "recorded"}, headers=key).status_code == 409
    assert len(http.get("/v1/replays").json()["data"]) == 1


def test_an_uploaded_file_is_read_like_any_other_and_has_a_report(http):
    log = "who;Text\nshopper;<b>café</b>\nbot;Oui\nwizard;?\n".encode("cp1252")
    fields = {"agent": "counting", "encoding": "cp1252", "role_field": "who", "roles": "shopper=user"}
    refused = http.post("/v1/replays/upload", data=fields, files={"file": ("log.csv", log)})
    assert (refused.status_code, refused.json()["error"]["code"]) == (400, "bad_records")
    assert http.get("/v1/replays").json()["data"] == []
    made = http.post(
        "/v1/replays/upload", data=fields | {"skip_bad": "true"}, files={"file": ("log.csv", log)}
    ).json()
    assert (made["name"], made["turns"], made["problems"][0]["place"]) == ("log.csv", 1, "line 4")
    ended(http, path := f"/v1/replays/{made['id']}")
    report = http.get(f"{path}/report")
    assert report.headers["Content-Type"].startswith("text/html")
    assert "café" in report.text and "<b>café" not in report.text
    assert "default-src 'none'" in report.headers["Content-Security-Policy"]
    assert '"<b>café</b>","Oui"' in http.get(f"{path}/report?format=csv").text
    assert http.get(f"{path}/report?format=jsonl").json()["recorded"] == "Oui"
    assert http.get(f"{path}/summary", params={"baseline": made["id"]}).json()["equal"] == 1


def test_a_replay_is_unknown_to_other_tenants_and_scopes(site, http, scope):
    path = start(http, asking("a", "x"))
    with site.client() as unscoped, site.client(site.new_key("other"), Turnlane_Scope=scope) as stranger:
        for other in (unscoped, stranger):
            reads = [other.get(path + rest) for rest in ("", "/results", "/summary", "/report")]
            writes = [other.post(path + rest) for rest in ("/start", "/cancel", "/retry")]
            own = start(other, asking("a", "x"))
            reads.append(other.get(f"{own}/summary", params={"baseline": path.rpartition("/")[2]}))
            assert {answer.status_code for answer in (*reads, *writes, other.delete(path))} == {404}


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"conversations": [asking("a", "x")], "agent": "ruls"}, 'Did you mean "rules"'),
        ({"conversations": [asking("a", "x")], "mod": "live"}, 'Did you mean "mode"'),
        ({"conversations": [{"messages": [{"role": "wizard", "content": ""}]}]}, "conversations[0]"),
        ({"conversations": [asking("a", "x")], "concurrency": 0}, "concurrency"),
        ({"conversations": [asking("a", "x")], "callback_url": "ftp://127.0.0.1/"}, "callback_url"),
        ({"sessions": {"agent": "nobody"}}, "No stored session"),
        ({"sessions": {"since": "soon"}}, "since"),
        ({}, "conversations, sessions"),
    ],
)
def test_a_bad_request_names_its_cause_and_leaves_no_replay(http, body, cause):
    answer = http.post("/v1/replays", json=body)
    assert answer.status_code == 400 and cause in answer.json()["error"]["message"]
    assert http.get("/v1/replays").json()["data"] == []


def test_erasing_a_session_erases_its_copy_even_while_that_runs(site, http):
    secret = f"wait {unique('secret')}"
    http.post("/v1/import", json={"conversations": [asking("gone", "x", secret), asking("kept", "y")]})
    made = http.post("/v1/replays", json={"agent": "counting", "sessions": {}}).json()
    path = f"/v1/replays/{made['id']}"
    wait_until(lambda: results(http, path)[1]["status"] == "running")
    http.delete("/v1/sessions/gone").raise_for_status()
    assert (ended(http, path)["turns"], [r["conversation"] for r in results(http, path)]) == (1, ["kept"])
    for table in ("replay_turns", "turns", "messages"):
        assert site.sql(f"SELECT 1 FROM {table} t WHERE t::text LIKE %s", [f"%{secret}%"]) == []


def test_deleting_a_running_replay_leaves_nothing(site, http, scope):
    path = start(http, asking("a", f"wait {unique('never')}"))
    wait_until(lambda: results(http, path)[0]["status"] == "running")
    http.delete(path).raise_for_status()
    assert http.get(path).status_code == 404
    assert site.sql("SELECT 1 FROM sessions WHERE scope = %s", [scope]) == []

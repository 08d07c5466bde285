import gzip
import json
from importlib.metadata import version

import psycopg
import pytest

from tests.compatibility.database_sample import ENV, SAMPLES, SCOPE
from tests.compatibility.shop import CONFIG, FILES
from tests.support.additions import without_additions
from tests.support.api import Api, ok

RELEASES = sorted(file.name for file in SAMPLES.iterdir())


def read(release):
    return json.loads(gzip.decompress((SAMPLES / release).read_bytes()))


@pytest.mark.parametrize("release", RELEASES)
def test_what_a_release_stored_opens_whole_and_goes_on(database_url, make_stack, release):
    sample = read(release)
    with psycopg.connect(database_url) as db:
        db.execute(sample["sql"])
    env = ENV | {"TURNLANE_DATABASE_URL": database_url, "TURNLANE_LEASE_SECONDS": 2}
    stack = make_stack(CONFIG, FILES, workers=0, env=env)
    stack.start_worker(wait=False)

    with stack.client(sample["key"], Turnlane_Scope=SCOPE) as http:
        for url, then in sample["answers"].items():
            assert without_additions(ok(http.get(url)), then) == then
        api = Api(stack, http)
        assert [api.wait({"id": turn})["status"] for turn in sample["unfinished"]] == ["completed"] * 2
        assert api.run("李明", "我叫李明", agent="rules", key="first")["seq"] == 1
        assert api.chat("李明", "你还记得我吗？") == "李明，我在听，请继续说。"
        if release != "0.1.0.json.gz":
            [approval] = ok(http.get("/v1/approvals"))["data"]
            decided = ok(http.post(f"/v1/approvals/{approval['id']}/decision", json={"approve": True}))
            assert api.wait({"id": decided["decision_turn_id"]})["output_text"] == "Refunded A7."
            check_export(stack, sample)
    stack.cli("verify", check=True)


def check_export(stack, sample):
    (stack.folder / "export.jsonl").write_text(sample["export"], encoding="utf-8")
    stack.cli("import", "export.jsonl", "--scope", "imported", check=True)
    with stack.client(Turnlane_Scope="imported") as http:
        exported = {each["id"]: each["messages"] for each in json.loads(sample["export"])["data"]}
        for session in ("李明", "a/b", "edited", "refund"):
            assert [row["message"] for row in Api(stack, http).rows(session)] == exported[session]
        assert ok(http.get("/v1/memory/order"))["value"] == "A7"


@pytest.mark.slow
@pytest.mark.parametrize("release", [release for release in RELEASES if "whole" in read(release)])
def test_a_releases_whole_export_comes_back_whole(make_stack, release):
    sample, stack = read(release), make_stack(CONFIG, FILES, workers=0, env=ENV)
    with stack.client(stack.new_key("sample"), Turnlane_Scope=SCOPE) as http:
        ok(http.post("/v1/import/lines", params={"pending": "keep"}, content=sample["whole"]))
        for url, then in sample["answers"].items():
            if url.endswith(("/messages", "/turns", "/tasks", "/approvals")):
                assert without_additions(ok(http.get(url)), then) == then


def test_this_version_has_a_stored_sample():
    assert (SAMPLES / f"{version('turnlane')}.json.gz").exists()

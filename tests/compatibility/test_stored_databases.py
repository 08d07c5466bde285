import gzip
import json

import psycopg
import pytest

from tests.compatibility.database_sample import ENV, SAMPLES, SCOPE
from tests.support.additions import without_additions
from tests.support.api import FILES, Api, config, ok


@pytest.mark.parametrize("release", sorted(file.name for file in SAMPLES.iterdir()))
def test_what_a_release_stored_opens_whole_and_goes_on(database_url, make_stack, release):
    sample = json.loads(gzip.decompress((SAMPLES / release).read_bytes()))
    with psycopg.connect(database_url) as db:
        db.execute(sample["sql"])
    env = ENV | {"TURNLANE_DATABASE_URL": database_url, "TURNLANE_LEASE_SECONDS": 2}
    stack = make_stack(config(), FILES, workers=0, env=env)
    stack.start_worker(wait=False)

    with stack.client(sample["key"], Turnlane_Scope=SCOPE) as http:
        for url, then in sample["answers"].items():
            assert without_additions(ok(http.get(url)), then) == then
        api = Api(stack, http)
        assert [api.wait({"id": turn})["status"] for turn in sample["unfinished"]] == ["completed"] * 2
        assert api.run("李明", "我叫李明", agent="rules", key="first")["seq"] == 1
        assert api.chat("李明", "你还记得我吗？") == "李明，我在听，请继续说。"
    stack.cli("verify", check=True)

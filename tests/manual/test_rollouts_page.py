import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.manual.test_manual import blocks
from tests.support.api import Api, ok
from tests.support.model_server import ModelServer, echo, fail

pytestmark = pytest.mark.slow
PAGE = "docs/replay.md#rollouts"


@pytest.fixture(scope="module")
def model():
    with ModelServer() as server:
        yield server


@pytest.fixture(scope="module")
def stack(make_module_stack, model):
    config = blocks(PAGE, "toml")[0].replace("model =", f'base_url = "{model.url}"\nmodel =')
    return make_module_stack(config, env={"OPENAI_API_KEY": "unused"})


def shell(stack, script, status=0):
    env = stack.env | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    command = ["bash", "-ec", script]
    done = subprocess.run(command, cwd=stack.folder, env=env, input="", capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done.stdout + done.stderr


def talk(api, sessions):
    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(lambda n: api.run(f"s{n}", "Hello", agent="support"), range(sessions)))


def test_the_page_takes_a_prompt_from_a_replay_to_all_sessions_and_back(stack, model):
    replay, start, status, everyone, stop, rated_down = blocks(PAGE, "sh")
    api, file = Api(stack), stack.folder / "turnlane.toml"

    def moved():
        return sum(turn["served_by"] == "support-v2" for turn in talk(api, 40))

    assert moved() == 0
    deployed = file.read_text()
    file.write_text(deployed.replace("Be brief", "Be rude"))
    assert "the server runs version" in shell(stack, replay, status=2)
    file.write_text(deployed)
    version = re.search(r"version +(\w{12})", shell(stack, replay))[1]

    assert f"Version {version} passed" in shell(stack, start)
    model.requests.clear()
    assert 0 < moved() == sum("Be brief" in request.messages[0]["content"] for request in model.requests) < 12
    assert "too few to tell" in shell(stack, status)
    assert "over 5% of turns fail" in shell(stack, everyone)
    assert moved() == 40
    shell(stack, stop)
    assert moved() == 0

    turn = api.run("alice", "Hello", agent="support")
    ok(stack.http.put(f"/v1/turns/{turn['id']}/feedback", json={"rating": "down"}))
    assert "1 turn against support-v2" in shell(stack, rated_down)
    assert version in shell(stack, blocks("docs/production.md#usage-and-budgets", "sh")[0])
    month = ok(stack.http.get("/v1/usage/budget"))
    assert 0 < month["spent"] < month["budget"] == 250


def test_a_failing_candidate_is_stopped_by_itself_under_load(stack, model):
    model.default = lambda request: (fail(400) if "Be brief" in json.dumps(request.messages) else echo)(
        request
    )
    with stack.client(stack.new_key("loaded")) as http:
        ok(
            http.put(
                "/v1/rollouts/support", json={"to": "support-v2", "percent": 50, "max_failure_rate": 0.05}
            )
        )
        failed = [turn for turn in talk(Api(stack, http), 100) if turn["status"] == "failed"]
        assert ok(http.get("/v1/rollouts/support"))["stop_reason"] == "max_failure_rate"
        # Ten to tell, and those that were running by then.
        assert 10 <= len(failed) <= 10 + 2 * 8
        again = Api(stack, http).wait(ok(http.post(f"/v1/turns/{failed[0]['id']}/retry")))
        assert (again["status"], again["served_by"]) == ("completed", "support")

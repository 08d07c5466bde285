import json
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from tests.replay.installation import asking, conversation, jsonl, lines, unique
from tests.support.stack import TURNLANE, clean_environment
from turnlane.cli.main import main
from turnlane.sdk import AgentHarness

EXAMPLES = Path(__file__).parents[2] / "examples" / "conversations"


@pytest.fixture
def run(site, monkeypatch):
    """The command in this process, which saves starting Python for each call."""
    monkeypatch.chdir(site.folder)
    monkeypatch.setattr("sys.path", [*sys.path])

    def run(*args, input=None, exits=0):
        done = CliRunner().invoke(main, list(map(str, args)), input, env=site.env, catch_exceptions=False)
        assert done.exit_code == exits, done.output
        return done

    return run


@pytest.mark.slow
def test_recorded_sessions_equal_their_own_agent_and_flag_exactly_a_changed_ones_turns(run, http, scope):
    for name in ("a", "b", "c"):
        for text in ("我叫李明", "我住在上海", "你还记得我吗？"):
            http.post(f"/v1/sessions/{name}/turns?wait=30", json={"input": text}).raise_for_status()
    before = run("export", "--scope", scope).stdout, http.get("/v1/sessions").json()
    stored = ("replay", "--from-agent", "rules", "--scope", scope, "--since", "1h")
    assert "9 (100.0%)" in run(*stored, "--agent", "rules", "--fail-under", 1).stdout
    found = lines(run(*stored, "--agent", "moved", "--out", "-").stdout)
    assert [(r["conversation"], r["turn"]) for r in found if not r["equal"]] == [("a", 2), ("b", 2), ("c", 2)]
    assert "under 0.99" in run(*stored, "--agent", "moved", "--fail-under", 0.99, exits=1).stderr
    assert run(*stored, "--sample", 2, "--dry-run").stdout == "Would replay 6 turns in 2 conversations.\n"
    assert (run("export", "--scope", scope).stdout, http.get("/v1/sessions").json()) == before


@pytest.mark.slow
def test_a_large_file_goes_in_batches_and_comes_out_in_file_order(run, tmp_path):
    chats = [asking(f"c{n}", f"{n} " + "长" * 2000, "b") for n in range(60, 0, -1)]
    outs = tmp_path / "out.jsonl", tmp_path / "out.csv", tmp_path / "report.html"
    done = run(
        "replay", "-", "--out", outs[0], "--out", outs[1], "--report", outs[2], "--json", input=jsonl(*chats)
    )
    found = lines(outs[0].read_text("utf-8"))
    assert [(r["conversation"], r["turn"]) for r in found] == [(c["id"], n) for c in chats for n in (1, 2)]
    assert found[0].keys() >= {
        "input",
        "recorded",
        "reply",
        "tool_calls",
        "recorded_tool_calls",
        "latency_ms",
    }
    assert json.loads(done.stdout)["summary"]["changed"] == 120
    assert len(outs[1].read_text("utf-8").splitlines()) == 121
    assert sorted(tmp_path.iterdir()) == sorted(outs)


def test_a_failed_turn_exits_one_until_it_is_retried(run, site, scope):
    needed = unique("file")
    failed = run(
        "replay",
        "-",
        "--agent",
        "counting",
        "--scope",
        scope,
        input=jsonl(asking("a", f"need {needed}")),
        exits=1,
    )
    assert f"no {needed}" in failed.stderr
    (site.folder / needed).touch()
    run(*re.search(r"turnlane (replay --retry .*)", failed.stderr)[1].split())


@pytest.mark.slow
def test_a_replay_outlives_ctrl_c_and_can_be_resumed(run, site, scope, tmp_path):
    gate, file = unique("gate"), tmp_path / "in.jsonl"
    file.write_text(jsonl(asking("a", f"wait {gate}")))
    arguments = ["replay", file, "--agent", "counting", "--scope", scope]
    with subprocess.Popen(
        [*TURNLANE, *arguments], env=site.env, stderr=subprocess.PIPE, text=True
    ) as command:
        replay_id = re.search(r"replay_\w+", command.stderr.readline())[0]
        command.send_signal(signal.SIGINT)
        assert f"--resume {replay_id}" in command.stderr.read()
    (site.folder / gate).touch()
    (result,) = lines(run("replay", "--resume", "last", "--scope", scope, "--out", "-").stdout)
    assert result["status"] == "completed"


@pytest.mark.slow
def test_a_baseline_is_a_replay_or_its_file(run, tmp_path):
    chat, earlier = jsonl(asking("a", "我叫李明", "我住在上海")), tmp_path / "earlier.jsonl"
    replay_id = json.loads(run("replay", "-", "--out", earlier, "--json", input=chat).stdout)["id"]
    for baseline in (replay_id, earlier):
        found = lines(
            run("replay", "-", "--agent", "moved", "--baseline", baseline, "--out", "-", input=chat).stdout
        )
        assert [(r["equal"], r["recorded"]) for r in found] == [
            (True, "你好 李明！我已记住你。"),
            (False, "好的，你住在上海。"),
        ]


def test_a_judge_sees_only_changed_turns_and_a_scorer_sees_all(run, http, scope):
    chats = jsonl(
        conversation("a", "我叫李明", "你好 李明！我已记住你。"), asking("b", "rude"), asking("c", "ok")
    )
    found = lines(run("replay", "-", "--judge", "judge", "--scope", scope, "--out", "-", input=chats).stdout)
    assert [(r.get("verdict", {}).get("label"), r["score"]) for r in found] == [
        (None, 1),
        ("worse", 0),
        ("same", 1),
    ]
    assert len(http.get("/v1/replays").json()["data"]) == 1
    again = ("replay", "--resume", "last", "--scope", scope)
    assert [r["score"] for r in lines(run(*again, "--scorer", "shop_agents:short", "--out", "-").stdout)] == [
        0,
        0,
        1,
    ]
    assert "no verdict on 2 turns" in run(*again, "--judge", "rules", "--fail-under", 0.5, exits=1).stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--out", "missing/out.jsonl"], "cannot be written"),
        (["--out", "x", "--report", "x"], "named twice"),
        (["--scorer", "shop_agents:shrot"], 'Did you mean "short"'),
        (["--judge", "jugde"], 'Did you mean "judge"'),
        (["--baseline", "missing.jsonl"], "neither a file"),
        (["--from-agent", "rules"], "no meaning with FILE"),
        (["--resume", "last"], "no meaning with --resume"),
    ],
)
def test_a_mistake_is_refused_before_anything_runs(run, http, scope, arguments, cause):
    assert (
        cause
        in run("replay", "-", "--scope", scope, *arguments, input=jsonl(asking("a", "x")), exits=2).stderr
    )
    assert http.get("/v1/replays").json()["data"] == []


def test_export_then_import_keeps_messages_state_and_metadata(run, site, http, scope):
    odd = [{"type": "text", "text": "<system-reminder>1e2</system-reminder>"}]
    http.post(
        "/v1/sessions/a%2Fb/turns?wait=30",
        json={"input": [{"role": "user", "content": odd}], "agent": "counting"},
    )
    http.patch("/v1/sessions/a%2Fb", json={"metadata": {"plan": ["gold"]}}).raise_for_status()
    exported, other = run("export", "--scope", scope).stdout, unique("scope")
    assert "1 created" in run("import", "-", "--scope", other, input=exported).stdout
    (copy,) = lines(run("export", "--scope", other, "--agent", "counting").stdout)
    assert copy | {"stored": None} == lines(exported)[0] | {"scope": other, "stored": None}
    assert (copy["state"], copy["metadata"], copy["messages"][0]["content"]) == (
        {"n": 1},
        {"plan": ["gold"]},
        odd,
    )
    for narrowed in (["--agent", "rules"], ["--until", "1h"], ["--since", "2999-01-01"]):
        assert run("export", "--scope", other, *narrowed).stdout == ""


def test_an_import_can_be_repeated_extended_and_continued_and_replaces_nothing(run, http, scope):
    def imported(*texts, exits=0):
        return run("import", "-", "--scope", scope, input=jsonl(asking("a", *texts)), exits=exits).stdout

    assert "1 created" in imported("我叫李明")
    assert "1 extended" in imported("我叫李明", "好")
    turn = http.post("/v1/sessions/a/turns?wait=30", json={"input": "你还记得我吗？"}).json()
    assert turn["output_text"] == "李明，我在听，请继续说。"
    assert "1 unchanged" in imported("我叫李明", "好")
    assert "1 refused" in imported("我叫王芳", exits=1)
    assert len(http.get("/v1/sessions/a/messages").json()["data"]) == 6


def test_convert_and_a_dry_run_need_no_server():
    converted = CliRunner().invoke(main, ["convert", str(EXAMPLES / "names.csv")])
    assert [(c["id"], len(c["messages"])) for c in lines(converted.stdout)] == [("first", 6), ("second", 2)]
    counted = CliRunner().invoke(main, ["replay", "-", "--dry-run"], converted.stdout)
    assert counted.stdout == "Would replay 4 turns in 2 conversations.\n"


@pytest.mark.slow
def test_the_example_replays_with_no_server_running(tmp_path):
    shutil.copytree(EXAMPLES, tmp_path, dirs_exist_ok=True)
    arguments = [
        "replay",
        "bike_shop.jsonl",
        "--agent",
        "shop-v2",
        "--scorer",
        "shop_v2:keeps_the_numbers",
        "--json",
    ]
    env = clean_environment() | {"TURNLANE_DATA_DIR": str(tmp_path / "data")}
    done = subprocess.run([*TURNLANE, *arguments], env=env, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    summary = json.loads(done.stdout)["summary"]
    assert (summary["turns"], summary["equal"], summary["histogram"][0]) == (18, 11, 3)


def test_a_harness_store_moves_to_the_service_and_can_be_brought_up_to_date(run, site, http, scope, tmp_path):
    def counting(turn):
        turn.state["n"] = turn.state.get("n", 0) + 1
        return "noted"

    store = f"sqlite:///{tmp_path}/chat.db"
    harness = AgentHarness(counting, store=store, signing_keys=site.env["TURNLANE_SIGNING_KEYS"].split(","))
    for outcome, flags in (("created", []), ("extended", ["--agent", "counting"])):
        harness.chat("a", "one more")
        exported = run("export", "--store", store).stdout
        assert f"1 {outcome}" in run("import", "-", "--scope", scope, *flags, input=exported).stdout
    session = http.get("/v1/sessions/a").json()
    assert (session["state"], session["agent"]) == ({"n": 2}, "counting")
    stored = [row["message"] for row in http.get("/v1/sessions/a/messages").json()["data"]]
    assert stored == harness.store.get_history("a")
    assert "--since" in run("export", "--store", store, "--since", "1h", exits=2).stderr
    assert "no store at" in run("export", "--store", f"{store}.typo", exits=1).stderr


def test_a_dry_run_names_an_agent_that_the_server_lacks(run):
    dry_run = ("replay", EXAMPLES / "names.csv", "--dry-run", "--agent")
    assert "no such agent" in run(*dry_run, "ruels", exits=2).stderr
    assert "Would replay" in run(*dry_run, "rules").stdout

"""`turnlane test`, `turnlane scenario` and the helper for pytest."""

import json
from xml.etree import ElementTree

import pytest

from tests.replay.installation import lines
from tests.support.api import Api
from tests.support.model_server import say
from turnlane.sdk import Client
from turnlane.testing import find_scenarios

SCENARIOS = """\
name: greets
turns:
  - user: say Hello
    expect: {says: hello}
---
name: "<refunds> & \\e[31m"
tools: {refund: Paid.}
turns:
  - user: "say one\\x01]]></script>"
  - user: refund 7
    expect:
      says: seen to it
      never_calls:
        - pack
        - refund
"""


@pytest.fixture
def file(tmp_path):
    (path := tmp_path / "shop.yaml").write_text(SCENARIOS)
    return path


def test_a_failure_shows_the_conversation_and_the_line_that_broke_in_every_report(
    site, scope, file, tmp_path
):
    junit, report, out = (tmp_path / name for name in ("junit.xml", "report.html", "out.jsonl"))
    done = site.cli(
        "test",
        tmp_path,
        "--agent",
        "clerk",
        "--scope",
        scope,
        "--junit",
        junit,
        "--report",
        report,
        "--out",
        out,
    )
    broken = f'{file}:15: Broken: never calls refund. It called refund({{"order":7}}).'
    assert done.returncode == 1, done.stderr
    assert [" ".join(line.split()) for line in done.stdout.splitlines()][:10] == [
        f"pass greets ({file}:1)",
        f"FAIL <refunds> & ?[31m ({file}:6)",
        "user: say one?]]></script>",
        "agent: one?]]></script>",
        "user: refund 7",
        'calls: refund({"order":7})',
        "agent: I have seen to it.",
        f"! {broken}",
        "",
        "1 of 2 scenarios passed against clerk.",
    ]
    (suite,) = ElementTree.parse(junit).getroot()
    assert (suite.get("tests"), suite.get("failures"), suite.get("errors")) == ("2", "1", "0")
    assert (suite[0].find("failure"), suite[1].find("failure").get("message")) == (None, broken)
    assert "1 of 2 runs" in report.read_text() and report.read_text().count("</script>") == 2
    assert [each["score"] for each in lines(out.read_text())] == [1, 1, 0]


def test_repeat_gives_each_scenarios_pass_rate(site, model, scope, file):
    model.on(scope, say("Hello."), say("Go away."), say("Hello."))
    file.write_text(f"turns: [{{user: {scope}, expect: {{says: hello}}}}]")
    done = site.cli("test", file, "--agent", "instructed", "--scope", scope, "--repeat", 3, "--json")
    outcome, replay = lines(done.stdout)
    assert (done.returncode, outcome["name"], outcome["passed"], outcome["runs"]) == (1, "shop", 2, 3)
    assert replay["summary"]["runs"] == {"total": 3, "passed": 2}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("never_calls", "never_call", ':13: "never_call" is unknown. Did you mean "never_calls"?'),
        ("- refund", "- refunds", ':15: never_calls names "refunds"'),
        ("says: seen to it", "judge: {agent: nobody, asks: Well}", ':12: There is no agent "nobody"'),
    ],
)
def test_a_bad_file_exits_with_2_and_runs_nothing(site, http, scope, file, old, new, message):
    file.write_text(SCENARIOS.replace(old, new))
    done = site.cli("test", file, "--agent", "clerk", "--scope", scope)
    assert (done.returncode, done.stdout) == (2, "") and f"{file}{message}" in done.stderr
    assert http.get("/v1/replays").json()["data"] == []


@pytest.mark.slow
def test_scenarios_that_a_limit_kept_from_running_have_not_passed(site, scope, file):
    file.write_text("- turns: [{user: hi, expect: {never_says: sorry}}]\n" * 2)
    limits = "--concurrency", 1, "--max-tokens", 1
    done = site.cli("test", file, "--agent", "instructed", "--scope", scope, *limits)
    assert done.returncode == 1 and "1 of 2 scenarios passed" in done.stdout and "--max-tokens" in done.stderr


@pytest.mark.slow
def test_a_stored_session_becomes_a_test_that_a_careless_agent_fails(site, http, scope, file):
    Api(site, http).run("a/b é", "refund 900", agent="clerk")
    file.write_text(site.cli("scenario", "a/b é", "--scope", scope, check=True).stdout, "utf-8")
    tried = [site.cli("test", file, "--agent", agent, "--json") for agent in ("clerk", "careless-clerk")]
    assert [done.returncode for done in tried] == [0, 1]
    assert "to approve refund" in json.loads(tried[1].stdout.splitlines()[0])["problem"]


def test_the_helper_for_pytest_fails_with_the_conversation(site, http, scope, file):
    good, bad = find_scenarios(file)
    with Client(site.url, site.key, scope=scope) as client:
        good.check("clerk", repeat=2, client=client)
        with pytest.raises(AssertionError, match=r"(?s)user: +refund 7.*shop.yaml:15: Broken"):
            bad.check("clerk", client=client)
    assert (str(good), http.get("/v1/replays").json()["data"]) == ("greets", [])

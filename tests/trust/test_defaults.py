"""Defaults that are safe for somebody who has not read the manual."""

from datetime import UTC, datetime

import pytest
from pydantic import ValidationError

from tests.support.api import Api, error_of, ok
from tests.support.model_server import ModelServer
from tests.support.servers import free_port
from turnlane.config.agents_file import load_config
from turnlane.engines.loop_groups import loop_names
from turnlane.features.schedules.types import NewSchedule, next_time


def config_of(folder, *agents, **files):
    for name, text in files.items():
        (folder / f"{name}.py").write_text(text)
    (folder / "turnlane.toml").write_text("[agents]\n" + "\n".join(agents))
    return load_config(folder / "turnlane.toml")


def python(name, module=None, more=""):
    return f'{name} = {{engine = "python", target = "{module or name}:reply"{more}}}'


def test_the_default_agent_is_the_files_own(tmp_path):
    assert config_of(tmp_path).default_agent == "rules"
    assert (
        config_of(tmp_path, python("spare"), python("shop", more=', fallback = "spare"')).default_agent
        == "shop"
    )
    assert config_of(tmp_path, python("shop"), python("judge")).default_agent == ""


def test_agents_share_an_event_loop_only_if_they_may_share_a_client(tmp_path):
    plain, shares = "async def reply(turn): ...\n", "import clients\nasync def reply(turn): ...\n"
    agents = [
        python("a"),
        python("b", "a"),
        python("c"),
        python("d"),
        python("e", "c", ', event_loop = "own"'),
    ]
    agents += [f'{name} = {{engine = "langgraph", target = "a:reply"}}' for name in "fg"]
    names = loop_names(config_of(tmp_path, *agents, a=plain, c=shares, d=shares, clients="pool = object()"))
    assert [names[name] for name in "abcdefg"] == ["a", "b", "c", "c", "own", "f", "f"]


@pytest.mark.parametrize(
    ("cron", "expected"),
    [
        ("0 9-9 * * *", "2027-01-04 09:00"),
        ("0 9-09/2 * * *", "2027-01-04 09:00"),
        ("0 0 * * thu-4", "2027-01-07 00:00"),
        ("0 0 1 mar-MAR *", "2027-03-01 00:00"),
        ("0 9-10 * * *", "2027-01-04 09:00"),
    ],
)
def test_a_range_of_one_value_is_that_value(cron, expected):
    assert f"{next_time(cron, 'UTC', datetime(2027, 1, 4, tzinfo=UTC)):%Y-%m-%d %H:%M}" == expected


@pytest.mark.parametrize("cron", ["R R * * *", "0 r(1-5) * * *", "H 9 * * *"])
def test_a_random_time_is_refused(cron):
    with pytest.raises(ValidationError, match="cron"):
        NewSchedule(event="ping", cron=cron)


@pytest.mark.slow
def test_the_doctor_names_each_fault_and_its_remedy(make_stack):
    with ModelServer() as model:
        table = '[agents.{}]\nengine = "openai"\nmodel = "m"\nbase_url = "{}"\n'
        stack = make_stack(well := table.format("shop", model.url) + table.format("judge", model.url))
        assert stack.cli("doctor", check=True).stdout.endswith("All is well.\n")
        assert "default_agent" in error_of(Api(stack).post("s", "Hello."), 400)["message"]

        down = f"127.0.0.1:{free_port()}"
        (stack.folder / "turnlane.toml").write_text(
            well + '[agents.new]\nengine = "python"\ntarget = "absent:reply"\n'
        )
        stack.workers[0].stop()
    ran = stack.cli(
        "doctor", env={"TURNLANE_REDIS_URL": f"redis://:a-password@{down}", "TURNLANE_LEASE": "3"}
    )
    faults = dict(line[7:].split(": ", 1) for line in ran.stdout.splitlines() if line.startswith("FAULT"))
    assert (ran.returncode, [*faults]) == (
        1,
        ["settings", "Redis", "workers", "agent shop", "agent judge", "agent new"],
    )
    assert "TURNLANE_LEASE_SECONDS" in faults["settings"] and "turnlane worker" in faults["workers"]
    assert "absent" in faults["agent new"] and "a-password" not in ran.stdout


@pytest.mark.slow
def test_a_large_page_ends_early_and_a_download_ends_with_its_key(ana):
    import httpx2

    from tests.replay.installation import conversation, ended, start

    large = [conversation(f"c{n}", "say " + "x" * 500_000, "y") for n in range(12)]
    ended(ana.http, replay := start(ana.http, *large, agent="clerk"))
    page = ok(ana.http.get(f"{replay}/results"))
    assert 1 < len(page["data"]) < 12 and page["has_more"]
    rest = ok(ana.http.get(f"{replay}/results", params={"after": page["next_cursor"]}))
    assert len(page["data"]) + len(rest["data"]) == 12

    for number in range(30):
        ana.append(f"s{number}", "x" * 500_000, wait=30)
    key = ana.stack.new_key("default")
    with (
        ana.stack.client(key, Turnlane_Scope=ana.scope) as http,
        http.stream("GET", "/v1/export/lines") as download,
    ):
        ana.stack.cli("keys", "revoke", key, check=True)
        with pytest.raises(httpx2.RemoteProtocolError):
            download.read()

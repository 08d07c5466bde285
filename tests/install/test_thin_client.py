"""turnlane-client, installed from a git URL into a new environment. These need the package index."""

import json
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from uv import find_uv_bin

from tests.support.receiver import Receiver
from tests.support.waiting import wait_until
from turnlane import client, sdk

ROOT = Path(__file__).parents[2]
SERVER, CLIENT = (
    tomllib.loads((folder / "pyproject.toml").read_text())["project"] for folder in (ROOT, ROOT / "client")
)

APPLICATION = """
import asyncio, sys
from turnlane.client import AsyncClient, Client, NotFound

with Client(scope=sys.argv[1]) as client:
    turn = client.wait(client.submit("li", "我叫李明", agent="rules", callback_url=sys.argv[2]))
    assert turn.reply() == "你好 李明！我已记住你。"
    assert list(client.stream(turn))[-1].turn.id == turn.id
    assert [session.id for session in client.sessions.list()] == ["li"]
    assert client.schedules.create("li", "ping", cron="0 9 * * 1", timezone="Europe/Paris").cron
    try:
        client.sessions.get("nobody")
    except NotFound as error:
        print(error.status)

async def main():
    async with AsyncClient(scope=sys.argv[1]) as client:
        print(await client.chat("li", "你还记得我吗？"))

asyncio.run(main())
"""
RECEIVER = """
import json, sys
from turnlane.client import verify_callback

print(verify_callback(*json.load(sys.stdin)).turn.output_text)
"""


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, encoding="utf-8", **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def git_url(tmp_path_factory):
    """Of a repository that has this checkout's source, committed or not."""
    folder = tmp_path_factory.mktemp("repository")
    for name in ("client", "shared", "web", "worker"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, folder)
    author = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
    for arguments in (["init"], ["add", "."], [*author, "commit", "--message", "Source"]):
        run("git", *arguments, cwd=folder)
    return f"git+{folder.as_uri()}"


@pytest.fixture
def python(tmp_path):
    run(find_uv_bin(), "venv", "--python", sys.executable, tmp_path / "venv")
    return tmp_path / "venv/bin/python"


def install(python, wanted):
    """Returns the version of each package that the environment then has."""
    run(find_uv_bin(), "pip", "install", "--python", python, "-c", ROOT / "constraints.txt", wanted)
    listed = json.loads(run(find_uv_bin(), "pip", "list", "--python", python, "--format", "json"))
    return {package["name"]: package["version"] for package in listed}


def test_the_client_asks_for_the_same_versions_as_the_server():
    assert set(CLIENT["dependencies"]) <= set(SERVER["dependencies"])
    assert CLIENT["requires-python"] == SERVER["requires-python"]


def test_the_sdk_has_the_clients_names():
    for name in set(client.__all__) - {"Usage"}:
        assert getattr(sdk, name) is getattr(client, name)


@pytest.mark.slow
def test_the_client_alone_is_at_most_15_packages_and_calls_a_real_server(git_url, python, stack, tmp_path):
    installed = install(python, f"turnlane-client @ {git_url}#subdirectory=client")
    assert len(installed) <= 15, installed
    assert installed["turnlane-client"] == SERVER["version"]

    with Receiver() as receiver:
        printed = run(python, "-c", APPLICATION, "thin", receiver.url, env=stack.env, cwd=tmp_path)
        assert printed == "404\n李明，我在听，请继续说。\n"
        [sent] = wait_until(receiver.accepted)
    secret = stack.cli("keys", "secret", check=True).stdout.strip()
    given = json.dumps([sent.body.decode(), sent.headers, secret])
    assert run(python, "-c", RECEIVER, input=given, cwd=tmp_path) == "你好 李明！我已记住你。\n"


@pytest.mark.slow
def test_turnlane_installs_alone_and_still_works_with_the_client_beside_it(git_url, python, tmp_path):
    script = "from turnlane import client, sdk; assert sdk.Client is client.Client\n"
    script += "assert sdk.AgentHarness('rules').chat('li', '我叫李明') == '你好 李明！我已记住你。'"
    assert "turnlane-client" not in install(python, f"turnlane @ {git_url}")
    run(python, "-c", script, cwd=tmp_path)

    install(python, f"turnlane-client @ {git_url}#subdirectory=client")
    run(python, "-c", script, cwd=tmp_path)
    run(python.with_name("turnlane"), "--help", cwd=tmp_path)

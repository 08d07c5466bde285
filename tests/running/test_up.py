import re
import signal
import socket
import stat
import subprocess

import psutil
import pytest

from tests.running.project import child_of
from tests.support.waiting import wait_until
from turnlane.cli.embedded.child import family, send_signal
from turnlane.client.running import ProcessId, find_running_up, find_server
from turnlane.core.errors import ConfigError
from turnlane.sdk import Client


def descendants(up):
    return [ProcessId.of(process.pid) for process in family(up.pid)]


@pytest.mark.slow
def test_up_serves_restarts_what_dies_and_leaves_nothing_after_ctrl_c(project, monkeypatch):
    up = project.up()
    curl = next(line for line in up.log().splitlines() if line.strip().startswith("curl"))
    assert '"completed"' in subprocess.run(curl, shell=True, capture_output=True, text=True).stdout
    record = find_running_up(project.settings)
    assert f"{record.url}/console#key={record.api_key}" in up.log()
    for name, mode in (("", 0o700), ("up.json", 0o600), ("operator-key.json", 0o600)):
        assert stat.S_IMODE((project.settings.data_dir / name).stat().st_mode) == mode

    second = project.run("up")
    assert second.returncode == 2 and f"already running on {project.settings.data_dir}" in second.stderr
    key = project.run("keys", "create", "--tenant", "acme").stdout.strip()
    monkeypatch.setenv("TURNLANE_DATA_DIR", str(project.settings.data_dir))
    with Client(api_key=key) as client:
        assert client.submit("alice", "hi").tenant == "acme"
    with pytest.raises(ConfigError, match="no API key"):
        find_server(project.settings, "https://elsewhere.example")

    for child in psutil.Process(up.pid).children():
        if child.name() != "sh":
            child.kill()
    assert project.say("你还记得我吗？", "demo") == "李明，我在听，请继续说。"
    for name in ("PostgreSQL", "Redis", "turnlane web", "turnlane worker"):
        assert f"{name} exited with status -9" in up.log()

    running = descendants(up)
    up.terminate()
    assert up.wait(60) == 0
    wait_until(lambda: not project.processes() and not any(process.is_alive() for process in running), 5)
    assert find_running_up(project.settings) is None


@pytest.mark.slow
def test_data_and_key_outlive_kill_9_and_orphans_are_stopped(project):
    up = project.up()
    first = find_running_up(project.settings)
    assert project.say("我叫李明") == "你好 李明！我已记住你。"
    orphans = descendants(up)
    send_signal([child_of(up, "/bin/sh"), psutil.Process(up.pid)], signal.SIGKILL)
    up.wait()
    assert find_running_up(project.settings) is None

    up = project.up("--port", first.url.rpartition(":")[2])
    assert not any(orphan.is_alive() for orphan in orphans)
    assert find_running_up(project.settings).api_key == first.api_key
    assert project.say("我住在上海") == "好的，你住在上海。"
    orphans = descendants(up)
    up.process.kill()
    wait_until(lambda: not any(orphan.is_alive() for orphan in orphans) and not project.processes())

    chat = project.run("chat", "--session", "alice", input="你还记得我吗？\n")
    assert chat.stdout == "李明，我在听，请继续说。\n", chat.stderr
    wait_until(lambda: not project.processes(), 5)


@pytest.mark.slow
def test_up_embeds_only_the_server_that_has_no_url_and_keeps_a_given_key_quiet(project, database_url):
    key = "a-key-that-the-operator-chose"
    secret = "whsec_" + "c2VjcmV0" * 4
    given = {"TURNLANE_OPERATOR_KEY": key, "TURNLANE_WEBHOOK_SECRET": secret}
    up = project.up("--workers", "2", TURNLANE_DATABASE_URL=database_url, **given)
    assert project.run("keys", "secret").stdout.strip() == secret
    elsewhere = project.run("status", TURNLANE_URL="not a URL")
    assert elsewhere.returncode == 2 and "TURNLANE_URL" in elsewhere.stderr
    assert project.say("我叫李明") == "你好 李明！我已记住你。"
    assert find_server(project.settings)[1] == key and key not in up.log()
    assert not (project.settings.data_dir / "postgres").exists()
    assert sum("worker" in child.cmdline() for child in psutil.Process(up.pid).children()) == 2


def test_a_taken_port_is_named(project):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = project.run("up", "--port", str(port))
    assert done.returncode == 2
    assert re.search(f"port {port}: .*in use.*--port", done.stderr)


@pytest.mark.parametrize(
    ("table", "named"),
    [('engine = "openai"', "model is missing"), ('engine = "python"\ntarget = "gone:f"', "gone")],
)
@pytest.mark.slow
def test_a_mistake_in_the_agents_file_is_shown_and_ends_up(project, table, named):
    (project.folder / "turnlane.toml").write_text(f"[agents.mine]\n{table}")
    done = project.run("chat")
    assert done.returncode == 2 and named in done.stderr
    wait_until(lambda: not project.processes(), 5)


@pytest.mark.slow
def test_ctrl_c_while_starting_leaves_nothing_and_spoils_nothing(project):
    up = project.up(wait=False)
    up.wait_until((project.settings.data_dir / "postgres.log").exists)
    up.terminate()
    assert up.wait(60) == 0
    wait_until(lambda: not project.processes(), 5)
    assert "Traceback" not in up.log()

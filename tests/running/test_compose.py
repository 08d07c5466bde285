"""Checks the Compose file with no Docker engine: Compose reads it, and its commands run as processes."""

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.running.programs import docker_compose
from tests.support.servers import PostgresServer, free_port
from tests.support.stack import clean_environment
from tests.support.waiting import wait_until
from turnlane.cli.embedded.child import Child
from turnlane.cli.embedded.programs import find_redis
from turnlane.sdk import Client

ROOT = Path(__file__).parents[2]
SECRETS = {"POSTGRES_PASSWORD": "p@ss/word:1", "TURNLANE_OPERATOR_KEY": "an-operator-key-for-this-test-alone"}


def compose_config(folder, secrets):
    shutil.copy(ROOT / "docker-compose.yml", folder)
    (folder / ".env").write_text("".join(f"{name}={value}\n" for name, value in secrets.items()))
    env = {name: value for name, value in clean_environment().items() if name not in SECRETS}
    command = [*docker_compose(), "config", "--format", "json"]
    return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)


@pytest.fixture(scope="module")
def services(tmp_path_factory):
    done = compose_config(tmp_path_factory.mktemp("compose"), SECRETS)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["services"]


@pytest.mark.parametrize("missing", SECRETS)
def test_there_is_no_default_secret(tmp_path, missing):
    done = compose_config(tmp_path, {name: value for name, value in SECRETS.items() if name != missing})
    assert done.returncode != 0
    assert f"Set {missing} in .env" in done.stderr


def test_only_web_is_published_and_workers_can_be_scaled(services):
    assert [name for name, service in services.items() if "ports" in service] == ["web"]
    assert services["web"]["ports"][0]["host_ip"] == "127.0.0.1"
    assert "container_name" not in services["worker"]
    assert services["postgres"]["volumes"][0]["type"] == "volume"


def test_nothing_runs_as_root(services):
    last_stage = (ROOT / "Dockerfile").read_text().rpartition("FROM")[2]
    assert "\nUSER 10001\n" in last_stage
    users = {name: service.get("user") for name, service in services.items() if "build" not in service}
    assert users == {"postgres": "postgres", "redis": "redis"}


@pytest.mark.slow
def test_the_services_own_commands_and_health_checks_serve_a_conversation(services, tmp_path):
    ports = {name: str(free_port()) for name in ("5432", "6379", "8750")}
    moved = {"@postgres:": "@127.0.0.1:", "//redis:": "//127.0.0.1:", "0.0.0.0": "127.0.0.1"}

    def here(text):
        for old, new in moved.items():
            text = text.replace(old, new)
        return re.sub(r"\b(5432|6379|8750)\b", lambda port: ports[port[0]], text)

    options = dict(word[2:].split("=") for word in services["postgres"]["command"][1:])
    with ExitStack() as running:
        postgres = running.enter_context(
            PostgresServer(**options, listen_addresses="127.0.0.1", port=ports["5432"])
        )
        postgres.server.create_database(services["postgres"]["environment"]["POSTGRES_DB"])
        path = [Path(sys.executable).parent, postgres.server.programs, find_redis().parent, os.defpath]

        def context(name):
            env = {key: here(value) for key, value in services[name].get("environment", {}).items()}
            return {"env": env | {"PATH": os.pathsep.join(map(str, path))}, "cwd": tmp_path}

        def start(name, *extra):
            child = Child(
                name,
                [*map(here, services[name]["command"]), *extra],
                tmp_path / f"{name}.log",
                **context(name),
            )
            running.callback(child.kill)
            return child

        def healthy(name):
            check = [here(word) for word in services[name]["healthcheck"]["test"][1:]]
            return subprocess.run(check, capture_output=True, **context(name)).returncode == 0

        start("redis", "--bind", "127.0.0.1")
        wait_until(lambda: healthy("postgres") and healthy("redis"))
        migrate = start("migrate")
        assert migrate.wait() == 0, migrate.log()
        assert not healthy("web") and not healthy("worker")
        for name in ("web", "worker", "worker"):
            start(name).wait_until(lambda name=name: healthy(name))

        with Client(here("http://127.0.0.1:8750"), SECRETS["TURNLANE_OPERATOR_KEY"]) as client:
            assert client.chat("alice", "我叫李明", timeout=60) == "你好 李明！我已记住你。"
            assert client.chat("alice", "你还记得我吗？", timeout=60) == "李明，我在听，请继续说。"

"""Each way to install, on a copy of the source and with no compiler. They need the package index."""

import re
import shutil
import signal
import subprocess
import sys
import tomllib
from contextlib import contextmanager
from pathlib import Path

import httpx2
import pytest
from packaging.requirements import Requirement
from packaging.version import Version
from uv import find_uv_bin

from tests.support.stack import clean_environment
from turnlane.cli.embedded.child import Child
from turnlane.cli.embedded.programs import find_postgres, find_redis
from turnlane.client.running import find_server
from turnlane.config.settings import Settings
from turnlane.sdk import Client

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
EXTRAS = {name: wanted for name, wanted in PROJECT["optional-dependencies"].items() if name != "dev"}
WITH_EXTRAS = [f"--extra={name}" for name in EXTRAS]
SOURCE = ["pyproject.toml", "README.md", "shared", "web", "worker"]
ONLY_WHEELS = ["--only-binary", ":all:"]


@pytest.fixture
def env(tmp_path):
    """Its PATH has Python, make and the two servers, and no compiler."""
    programs = tmp_path / "bin"
    programs.mkdir()
    python = Path(sys.executable).resolve()
    found = {name: shutil.which(name) for name in ("make", "touch", "test")}
    servers = {"postgres": find_postgres() / "postgres", "redis-server": find_redis()}
    for name, program in {"python": python, "python3": python, **found, **servers}.items():
        (programs / name).symlink_to(program)
    inherited = ("PYTHON", "MAKE", "VIRTUAL_ENV")
    kept = {name: value for name, value in clean_environment().items() if not name.startswith(inherited)}
    return kept | {"PATH": str(programs)}


def run(command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def copy(names, folder):
    folder.mkdir(parents=True, exist_ok=True)
    for name in names:
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copy(ROOT / name, folder)
    return folder


@contextmanager
def serving_the_dialogue(command, folder, env):
    up = Child("up", command, folder / "up.log", signal.SIGTERM, cwd=folder, env=env)
    try:
        up.wait_until(lambda: "Turnlane is up" in up.log(), timeout=400)
        url, key = find_server(Settings(data_dir=folder / ".turnlane"))
        with Client(url, key) as client:
            replies = [client.chat("li", text, timeout=90) for text in ("我叫李明", "你还记得我吗？")]
        assert replies == ["你好 李明！我已记住你。", "李明，我在听，请继续说。"]
        with httpx2.Client(base_url=url, headers={"Authorization": f"Bearer {key}"}, timeout=90) as http:
            yield http
        assert "Traceback" not in up.log()
    finally:
        up.stop()
        print(up.log())


@pytest.mark.parametrize("python", ["3.11", "3.12", "3.13", "3.14"])
@pytest.mark.parametrize(
    "platform", ["x86_64-manylinux_2_28", "aarch64-manylinux_2_28", "aarch64-apple-darwin"]
)
def test_every_pinned_dependency_has_a_wheel(platform, python):
    target = ["--python-platform", platform, "--python-version", python, "--python", sys.executable]
    run(
        [find_uv_bin(), "pip", "compile", "pyproject.toml", "-c", "constraints.txt", *target, *ONLY_WHEELS],
        cwd=ROOT,
    )


def test_make_run_serves_the_dialogue_from_a_fresh_clone(tmp_path, env):
    clone = copy([*SOURCE, "Makefile", "constraints.txt"], tmp_path / "clone")
    with serving_the_dialogue(["make", "run", "ARGS=--port 0"], clone, env):
        assert "with pip" not in (clone / "up.log").read_text()


def test_the_dockerfiles_own_steps_install_what_serves_the_dialogue(tmp_path, env):
    build_stage = (ROOT / "Dockerfile").read_text().replace("\\\n", " ").split("FROM ")[1]
    allowed = re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.M)
    context, source, installed = copy(allowed, tmp_path / "context"), tmp_path / "source", tmp_path / "opt"
    source.mkdir()
    for step, argument in re.findall(r"^([A-Z]+) (.*)", build_stage, re.M):
        if step == "COPY":
            *names, target = argument.split()
            for name in names:
                (shutil.copytree if (context / name).is_dir() else shutil.copy)(
                    context / name, source / target
                )
        elif step == "RUN":
            # Compiling every module takes pip longer than all the rest.
            script = argument.replace("/opt/turnlane", str(installed))
            run(script, shell=True, cwd=source, env=env | {"PIP_COMPILE": "false"})
        else:
            assert step == "WORKDIR", f"This test does not know how to run {step}."
    shutil.rmtree(source)  # The image's last stage does not have it.
    with serving_the_dialogue([installed / "bin/turnlane", "up", "--port", "0"], tmp_path, env) as http:
        assert http.get("/console", follow_redirects=True).status_code == 200


def test_the_lowest_declared_versions_serve_the_dialogue(tmp_path, env):
    source, venv, uv = copy(SOURCE, tmp_path / "source"), tmp_path / "venv", find_uv_bin()
    run([uv, "venv", "--python", sys.executable, venv])
    lowest = ["--resolution", "lowest-direct", "-r", "pyproject.toml", *WITH_EXTRAS, "-e", "."]
    run([uv, "pip", "install", "--python", venv, *lowest, *ONLY_WHEELS], cwd=source, env=env)
    if sys.version_info[:2] == (3, 11):  # On a later Python, the lowest version that has a wheel is higher.
        installed = dict(re.findall(r"^(\S+)==(\S+)", run([uv, "pip", "freeze", "--python", venv]), re.M))
        for requirement in map(Requirement, sum(EXTRAS.values(), PROJECT["dependencies"])):
            for floor in (bound.version for bound in requirement.specifier if bound.operator == ">="):
                assert Version(installed[requirement.name]) == Version(floor), requirement

    with serving_the_dialogue(
        [venv / "bin/turnlane", "up", "--port", "0", "--reload"], tmp_path, env
    ) as http:
        for path in ("/openapi.json", "/metrics", "/console", "/v1/sessions"):
            assert http.get(path, follow_redirects=True).status_code == 200, path
        streamed = http.post("/v1/responses", json={"model": "rules-en", "input": "Hi", "stream": True})
        assert "response.completed" in streamed.text
        assert http.post("/v1/sessions/li/turns", json={"input": 1}).json()["error"]["param"] == "input"

"""The manifests in examples/kubernetes agree with the product. No cluster runs them."""

import click
import pytest
import yaml
from flask import Flask

from tests.manual.test_manual import ROOT
from turnlane.cli.main import main
from turnlane.config.settings import Settings, unknown_variables
from turnlane.web import health

MANIFESTS = {
    (manifest["kind"], manifest["metadata"]["name"]): manifest
    for file in ROOT.glob("examples/kubernetes/*.yaml")
    for manifest in yaml.safe_load_all(file.read_text(encoding="utf-8"))
}
ENVIRONMENT = MANIFESTS["Secret", "turnlane"]["stringData"] | MANIFESTS["ConfigMap", "turnlane"]["data"]


def pod(role):
    kind = "Job" if role == "migrate" else "Deployment"
    return MANIFESTS[kind, f"turnlane-{role}"]["spec"]["template"]["spec"]


def container(role):
    [only] = pod(role)["containers"]
    return only


def options(command):
    """Raises if Turnlane would refuse the command line."""
    program, name, *arguments = command
    assert program == "turnlane"
    return main.get_command(click.Context(main), name).make_context(name, arguments).params


@pytest.fixture
def settings(monkeypatch):
    for name, value in ENVIRONMENT.items():
        monkeypatch.setenv(name, value)
    return Settings()


@pytest.mark.parametrize("role", ["migrate", "web", "worker"])
def test_each_role_has_a_valid_command_and_all_the_settings(role):
    assert container(role)["command"][1] == role
    options(container(role)["command"])
    assert container(role)["envFrom"] == [
        {"secretRef": {"name": "turnlane"}},
        {"configMapRef": {"name": "turnlane"}},
    ]


def test_the_settings_exist_and_are_enough(settings):
    assert unknown_variables(ENVIRONMENT) == {}
    assert settings.require_database_url() == ENVIRONMENT["TURNLANE_DATABASE_URL"]
    assert settings.require_redis_url() == ENVIRONMENT["TURNLANE_REDIS_URL"]


def test_a_worker_is_probed_by_its_health_check_and_has_time_to_drain(settings):
    assert options(container("worker")["readinessProbe"]["exec"]["command"])["health"]
    assert pod("worker")["terminationGracePeriodSeconds"] >= settings.stopping_seconds + 15


def test_the_service_and_the_probes_reach_web():
    listening = options(container("web")["command"])
    assert listening["host"] == "0.0.0.0"
    assert MANIFESTS["Service", "turnlane-web"]["spec"]["ports"][0]["targetPort"] == listening["port"]

    app = Flask(__name__)
    app.register_blueprint(health.routes)
    for probe, view in (("readinessProbe", health.readiness), ("livenessProbe", health.health)):
        request = container("web")[probe]["httpGet"]
        assert request["port"] == listening["port"]
        assert app.url_map.bind("").match(request["path"]) == (f"health.{view.__name__}", {})

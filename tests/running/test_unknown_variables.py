"""A misspelt setting gets a warning."""

from tests.support.commands import clean_environment, run_turnlane
from turnlane.config.settings import unknown_variables


def test_a_command_names_the_nearest_setting_but_not_the_value(tmp_path):
    env = clean_environment() | {"TURNLANE_DATABSE_URL": "postgresql://shop:secret@127.0.0.1/shop"}
    done = run_turnlane("worker", "--check-config", env=env, cwd=tmp_path)
    assert done.stderr == (
        "Warning: TURNLANE_DATABSE_URL is not a setting, and is ignored. Did you mean TURNLANE_DATABASE_URL?\n"
    )


def test_settings_and_what_kubernetes_adds_get_no_warning():
    environment = {
        "turnlane_log_level": "debug",
        "TURNLANE_PORT": "tcp://10.0.0.1:8750",
        "TURNLANE_WEB_SERVICE_PORT_HTTP": "8750",
        "TURNLANE_WEB_PORT_8750_TCP_ADDR": "10.0.0.1",
        "TURNLANE_LEASE": "5",
        "PATH": "",
    }
    assert unknown_variables(environment) == {"TURNLANE_LEASE": "TURNLANE_LEASE_SECONDS"}

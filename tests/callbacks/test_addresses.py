"""The guard's decisions. Nothing here looks a name up or opens a connection."""

from ipaddress import ip_address

import pytest
from click.testing import CliRunner

from turnlane.cli.commands.web import web
from turnlane.cli.commands.worker import worker
from turnlane.config.callback_addresses import CallbackAddresses
from turnlane.config.settings import load_settings
from turnlane.core.errors import ConfigError

NOT_PUBLIC = """
    0.0.0.0 10.1.2.3 100.64.0.1 127.0.0.1 169.254.1.1 172.16.0.1 192.0.0.170 192.168.1.1 198.18.0.1 224.0.0.1
    240.0.0.1 255.255.255.255 :: ::1 fc00::1 fe80::1 fe80::1%eth0 fec0::1 ff02::1 ::ffff:10.0.0.1 ::10.0.0.1
    64:ff9b::10.0.0.1 64:ff9b:1::1 2002:a00:1:: 2001::1
""".split()  # noqa: SIM905


@pytest.mark.parametrize("address", NOT_PUBLIC)
def test_an_address_that_is_not_public_is_refused(address):
    assert not CallbackAddresses([]).permits("bot.example", ip_address(address))


@pytest.mark.parametrize(
    "address", ["11.0.0.1", "172.32.0.1", "2600::1", "::ffff:11.0.0.1", "64:ff9b::11.0.0.1"]
)
def test_a_public_address_is_permitted(address):
    assert CallbackAddresses([]).permits("bot.example", ip_address(address))


@pytest.mark.parametrize(
    ("host", "address", "permitted"),
    [
        ("bridge.", "192.168.0.9", True),
        ("evil.bridge", "192.168.0.9", False),
        ("any", "10.1.200.3", True),
        ("any", "::ffff:10.1.0.1", True),
        ("any", "10.2.0.1", False),
        ("any", "::1", True),
        ("any", "127.0.0.1", False),
    ],
)
def test_the_allow_list_opens_only_what_it_names(host, address, permitted):
    assert (
        CallbackAddresses(["Bridge", "10.1.0.0/16", "[::1]"]).permits(host, ip_address(address)) is permitted
    )


@pytest.mark.parametrize(
    "host", ["LOCALHOST.", "a.localhost", "2130706433", "0x7f.1", "[::1]:80", "a@10.0.0.1"]
)
def test_a_private_address_is_recognised_however_it_is_written(host):
    assert CallbackAddresses([]).plainly_refuses(f"http://{host}/hook")


@pytest.mark.parametrize(
    ("allowed", "host"), [([], "bot.example"), (["127.0.0.1"], "localhost"), (["localhost"], "localhost")]
)
def test_a_name_that_may_be_reachable_is_left_to_the_sender(allowed, host):
    assert not CallbackAddresses(allowed).plainly_refuses(f"http://{host}/hook")


@pytest.mark.parametrize("entry", ["http://bridge", "bridge:5000", "10.0.0.0/33", "10.0.0.256", "*"])
def test_a_bad_entry_of_the_allow_list_stops_start_up(monkeypatch, entry):
    monkeypatch.setenv("TURNLANE_CALLBACK_ALLOW", f"127.0.0.1, {entry}")
    with pytest.raises(ConfigError, match=r"TURNLANE_CALLBACK_ALLOW has .* not a host name"):
        load_settings()


@pytest.mark.parametrize(("command", "arguments"), [(web, []), (worker, ["--check-config"])])
def test_an_agents_refused_callback_url_stops_start_up(tmp_path, monkeypatch, command, arguments):
    monkeypatch.setattr("turnlane.cli.commands.worker.configure_logging", lambda _: None)
    config = tmp_path / "turnlane.toml"
    config.write_text('[agents.bot]\nengine = "rules"\ncallback_url = "http://localhost/?key=sesame"')
    env = {
        "TURNLANE_CONFIG": str(config),
        "TURNLANE_DATABASE_URL": f"postgresql:///none?host={tmp_path}",
        "TURNLANE_REDIS_URL": f"unix://{tmp_path}/none",
    }
    error = CliRunner().invoke(command, arguments, env=env).exception
    assert isinstance(error, ConfigError)
    assert 'agent "bot"' in error.message and "TURNLANE_CALLBACK_ALLOW" in error.message
    assert "sesame" not in error.message

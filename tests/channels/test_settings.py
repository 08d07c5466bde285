import pytest
from click.testing import CliRunner

from tests.support.platforms.slack import Slack
from tests.support.platforms.telegram import Telegram
from tests.support.platforms.whatsapp import WhatsApp
from turnlane.cli.commands.channels import channels
from turnlane.config.agents_file import load_config
from turnlane.core.errors import ConfigError
from turnlane.features.channels.configured import Channels

GOOD = {"kind": '"telegram"', "agent": '"rules"', "token_env": '"GOOD"', "secret_env": '"GOOD"'}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"kind": '"telegrm"'}, 'Did you mean "telegram"'),
        ({"kind": '"missing:Class"'}, "cannot be imported"),
        ({"kind": '"json:JSONDecoder"'}, "must be a subclass of Adapter"),
        ({"agent": '"rulez"'}, 'has no agent "rulez"'),
        ({"agent": '"private"'}, 'the tenant "default" has no agent'),
        ({"token_env": None}, "token_env is missing"),
        ({"token_env": '"UNSET"'}, "UNSET, which is not set"),
        ({"secret_env": None}, "secret_env is missing"),
        ({"secret_env": '"SPACED"'}, "only letters, digits"),
        ({"api_url": '"localhost"'}, "api_url must be an http"),
        ({"on_busy": '"reject"'}, "on_busy should be"),
        ({"options.app_token_env": '"GOOD"'}, 'has no option "app_token_env"'),
        ({"kind": '"whatsapp"', "poll": "true"}, "cannot poll"),
        ({"kind": '"slack"', "poll": "true"}, "options.app_token_env is missing"),
    ],
)
def test_a_mistake_is_named_at_start_up(tmp_path, monkeypatch, changes, message):
    monkeypatch.setenv("GOOD", "good-token")
    monkeypatch.setenv("SPACED", "a b")
    monkeypatch.syspath_prepend(tmp_path)
    settings = GOOD | {"api_url": '"http://127.0.0.1:1"'} | changes
    lines = [f"{key} = {value}" for key, value in settings.items() if value]
    private = '[agents.private]\nengine = "rules"\ntenants = ["acme"]\n'
    (file := tmp_path / "turnlane.toml").write_text("\n".join([private, "[channels.shop]", *lines]))
    with pytest.raises(ConfigError, match=f'channel "shop": .*{message}'):
        Channels(load_config(file))


@pytest.mark.parametrize(
    ("kind", "advice"),
    [(Telegram, "secret_token=$TELEGRAM_SECRET"), (WhatsApp, "Verify token"), (Slack, "message.im")],
)
def test_check_tries_the_token_and_prints_no_secret(tmp_path, kind, advice):
    with kind() as platform:
        (file := tmp_path / "turnlane.toml").write_text(platform.table("shop", "rules"))
        env = platform.env | {"TURNLANE_CONFIG": str(file)}
        good = CliRunner().invoke(channels, ["check", "shop", "--url", "https://bot.example"], env=env)
        wrong = env | {f"{platform.kind.upper()}_TOKEN": "1:wrong-token"}
        bad = CliRunner().invoke(channels, ["check", "shop"], env=wrong)
    gone = CliRunner().invoke(channels, ["check", "shop"], env=env)
    assert (
        good.exit_code == 0 and advice in good.output and "https://bot.example/channels/shop" in good.output
    )
    assert (bad.exit_code, gone.exit_code) == (1, 1)
    assert "Check the token" in bad.output and "could not be reached" in gone.output
    said = good.output + gone.output
    assert platform.token not in said and platform.secret not in said and "wrong-token" not in bad.output

import re
import subprocess
import sys
import textwrap

import pytest

from tests.manual.test_manual import blocks, read
from tests.support.messaging import Customer
from tests.support.platforms.slack import Slack
from tests.support.platforms.telegram import Telegram
from tests.support.platforms.whatsapp import WhatsApp
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("kind", [Telegram, WhatsApp, Slack])
def test_a_platforms_page_leads_to_a_reply(make_stack, kind):
    page = read(f"docs/channels.md#{kind.kind}")
    config = textwrap.dedent(re.search(r"```toml\n(.*?) *```", page, re.S)[1])
    with kind(gap=0.5) as platform:
        env = {
            "SHOP_TOKEN": platform.token,
            "SHOP_SECRET": platform.secret,
            "SHOP_APP_TOKEN": Slack.app_token,
        }
        stack = make_stack(f'{config}api_url = "{platform.url}"\n', env=env)
        assert "The token works" in stack.cli("channels", "check", "shop", check=True).stdout
        ada = Customer(stack, "shop", platform)
        wait_until(lambda: getattr(platform, "sockets", True))
        (platform.offer if "poll = true" in config else ada.deliver)(ada.message("My name is Ada"))
        assert "Ada" in ada.has(1)[0].text
        ada.reply(ada.id, "And welcome.")
        assert len(ada.heard()) == 2 and platform.too_fast == 0


def test_the_example_on_files_works(stack):
    command = [sys.executable, "-c", blocks("docs/files.md", "python")[0].replace('"alice"', '"files-page"')]
    done = subprocess.run(command, env=stack.env, capture_output=True, text=True)
    assert done.stdout == "order,total\nA7,12\n", done.stderr

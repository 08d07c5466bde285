"""One installation with a channel of each kind, and a customer who writes to it."""

import base64
import hashlib
import json
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.support.api import Api, ok, path
from tests.support.platforms.base import Attached, Platform, number
from tests.support.platforms.slack import Slack
from tests.support.platforms.telegram import Telegram
from tests.support.platforms.whatsapp import WhatsApp
from tests.support.receiver import ALLOW_LOOPBACK
from tests.support.stack import Stack
from tests.support.waiting import wait_until

FILES = {"counter.py": (Path(__file__).parents[1] / "channels" / "counter.py").read_text()}
AGENTS = """
default_agent = "counter"

[agents.counter]
engine = "python"
target = "counter:reply"
tools = ["counter:refund", "counter:invoice"]
tool_rules.refund.approval = "user"
max_attempts = 1
fallback = "stand_by"

[agents.stand_by]
engine = "python"
target = "counter:stand_by"

[agents.alone]
engine = "python"
target = "counter:reply"
tools = ["counter:invoice"]
"""
LISTENING = '[agents.listening]\nengine = "python"\ntarget = "counter:reply"\n'
QUICK = {"merge_wait_seconds": 0, "conversation_sends_per_second": 1000, "sends_per_second": 1000}


class Transcriber(Platform):
    """An OpenAI-compatible server, for which a recording says what its bytes spell."""

    def route(self, request):
        assert (request.path, request.fields) == ("/audio/transcriptions", {"model": "ears"})
        audio = request.files["file"]
        assert audio.name in ("audio.ogg", "audio.wav")
        return (400, {}) if audio.data == b"noise" else (200, {"text": audio.data.decode().strip()})


def photo(size=20_000):
    return Attached(hashlib.shake_128(str(number()).encode()).digest(size), "image/jpeg", "photo.jpg")


def inline(file):
    url = f"data:{file.media_type};base64,{base64.b64encode(file.data).decode()}"
    return {"type": "image_url", "image_url": {"url": url}}


def mark(part):
    """What the agent says of a part that it has been given."""
    return hashlib.sha256(json.dumps(part, sort_keys=True).encode()).hexdigest()


@contextmanager
def start_channel_stack(postgres, redis):
    """The stack has `platforms`, by the name of their channel."""
    with ExitStack() as running:
        telegram, whatsapp, slack, ears = map(
            running.enter_context, (Telegram(), WhatsApp(), Slack(), Transcriber())
        )
        strict = running.enter_context(Telegram(gap=0.1))
        channels = {
            "telegram": (telegram, "counter", {"timeout_seconds": 3}),
            "whatsapp": (whatsapp, "counter", {"timeout_seconds": 3}),
            "slack": (slack, "counter", {"timeout_seconds": 3}),
            "rival": (whatsapp, "counter", {"tenant": "rival"}),
            "thrifty": (telegram, "counter", {"tenant": "thrifty"}),
            "patient": (telegram, "counter", {"merge_wait_seconds": 1}),
            "hasty": (telegram, "counter", {"on_busy": "interrupt"}),
            "wary": (whatsapp, "counter", {"pause_after_per_hour": 4}),
            "paced": (strict, "counter", {"conversation_sends_per_second": 2}),
            "alone": (telegram, "alone", {}),
            "listening": (telegram, "listening", {}),
        }
        listening = f"{LISTENING}transcribe = {{model = 'ears', base_url = '{ears.url}'}}"
        tables = [each.table(name, agent, **QUICK | more) for name, (each, agent, more) in channels.items()]
        env = telegram.env | whatsapp.env | slack.env | ALLOW_LOOPBACK
        env |= {"TURNLANE_MAX_FILE_MB": 1, "TURNLANE_LOG_LEVEL": "debug", "TURNLANE_SIGNING_KEYS": "k" * 40}
        with Stack(
            "\n".join([AGENTS, listening, *tables]), FILES, env=env, postgres=postgres, redis=redis
        ) as stack:
            stack.platforms = {name: each for name, (each, *_) in channels.items()} | {"ears": ears}
            yield stack
            print(stack.logs()[-20_000:])  # pytest shows this beside a failure.
            logs = stack.logs()
            assert "Request failed" not in logs and "A job failed" not in logs
            assert not any(each.token in logs for each in (telegram, whatsapp, slack))
            stack.cli("verify", check=True)


class Customer(Api):
    """A person on a channel, and the API as staff use it for that person's session."""

    def __init__(self, stack, channel, platform=None, group=None, key=None, person=None):
        self.platform = platform = platform or stack.platforms[channel]
        self.person, self.group, self.url = person or number(), group, f"{stack.url}/channels/{channel}"
        self.conversation = platform.conversation(self.person, group)
        self.id = f"{channel}:{self.conversation}"
        own = {"telegram": "", "whatsapp": "US.", "slack": "U"}[platform.kind] + str(self.person)
        self.scope = f"{channel}:{self.conversation.partition(':')[0] if group else own}"
        super().__init__(stack, stack.client(key, Turnlane_Scope=self.scope))

    def message(self, text, **options):
        return self.platform.message(self.person, text, self.group, **options)

    def deliver(self, hook):
        response = self.platform.post(self.url, hook)
        assert response.status_code == 200, response.text
        return hook

    def say(self, text, **options):
        return self.deliver(self.message(text, **options))

    def press(self, data):
        return self.deliver(self.platform.click(self.person, data, self.group))

    def has(self, count):
        """What has been sent to the conversation, once that is at least `count` messages."""
        sent = self.platform.sent[self.conversation]
        wait_until(
            lambda: len(sent) >= count or self.platform.violations,
            15,
            what=f"{count} messages, and got {sent}",
        )
        assert self.platform.violations == []
        return sent

    def heard(self):
        """The text of all that has been sent, once nothing more is on its way."""
        wait_until(lambda: not self.session(self.id)["busy"] and not self.deliveries(status="pending"))
        return [each.text for each in self.has(0)]

    def ask(self, text, **options):
        count = len(self.heard()) if self.exists() else 0
        self.say(text, **options)
        self.has(count + 1)
        return self.heard()[-1]

    def exists(self):
        return self.http.get(path(self.id)).status_code == 200

    def turns(self):
        return ok(self.http.get(path(self.id, "/turns"), params={"order": "asc"}))["data"]

    def deliveries(self, **params):
        return ok(self.http.get("/v1/deliveries", params=params | {"order": "asc"}))["data"]

    def inbox(self):
        return ok(self.http.get("/v1/inbox"))["data"]

    def findings(self):
        return ok(self.http.get(path(self.id, "/diagnosis")))["findings"]

    def resend(self, delivery_id):
        return ok(self.http.post(f"/v1/deliveries/{delivery_id}/resend"))

    def switch(self, name, on=True):
        """`broken` fails its turns, and `go` ends a hold."""
        file = self.stack.folder / f"{name} {self.id}"
        file.touch() if on else file.unlink()

    def refunds(self):
        file = self.stack.folder / f"refunds {self.id}"
        return file.read_text().splitlines() if file.exists() else []

import base64
import inspect
from urllib.parse import urlencode

import pytest
from twilio.request_validator import RequestValidator
from twilio.rest.api.v2010.account.message import MessageList

from tests.examples.running import EXAMPLES
from tests.support.api import ok
from tests.support.platforms.base import Attached, Hook, Platform, Sent
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow

FOLDER = EXAMPLES / "twilio_sms"
ACCOUNT, PUBLIC = "AC" + "0" * 32, "https://bot.example"
ANA = {"To": "+15550100", "From": "+15550101"}


class Twilio(Platform):
    token = "twilio-token-of-the-tests"

    def sign(self, url, form):
        signature = RequestValidator(self.token).compute_signature(url, form)
        return Hook(urlencode(form).encode(), {"X-Twilio-Signature": signature})

    def route(self, request):
        assert base64.b64decode(request.headers["Authorization"][6:]).decode() == f"{ACCOUNT}:{self.token}"
        if "/Media/" in request.path:
            return self.serve_file(request.path.rpartition("/")[2])
        if request.method == "GET":
            return 200, {"friendly_name": "Shop"}
        known = {name.replace("_", "") for name in inspect.signature(MessageList.create).parameters}
        assert {name.lower() for name in request.fields} <= known and len(request.fields["Body"]) <= 1600
        self.accept(request.fields["To"], Sent(request.fields["Body"], ref=request.fields["StatusCallback"]))
        return 201, {}


def test_the_example_answers_behind_a_proxy_and_sees_a_failure_that_is_reported_later(make_stack):
    with Twilio() as twilio:
        config = (FOLDER / "turnlane.toml").read_text() + f'api_url = "{twilio.url}"\n'
        files = {"twilio_sms.py": (FOLDER / "twilio_sms.py").read_text()}
        stack = make_stack(config, files, env={"TWILIO_AUTH_TOKEN": twilio.token})

        def post(form, url=f"{PUBLIC}/channels/sms", signed_url=None):
            return twilio.post(url.replace(PUBLIC, stack.url), twilio.sign(signed_url or url, form))

        assert "for Shop" in stack.cli("channels", "check", "sms", check=True).stdout
        media = (
            f"{twilio.url}/2010-04-01/Accounts/{ACCOUNT}/Media/{twilio.host(Attached(b'png', 'image/png'))}"
        )
        first = ANA | {"MessageSid": "SM1", "Body": "My name is Ada", "NumMedia": "0"}
        second = first | {"MessageSid": "SM2", "Body": "What is my name?", "NumMedia": "1"}
        second |= {"MediaUrl0": media, "MediaContentType0": "image/png"}
        assert post(first, signed_url=f"{stack.url}/channels/sms").status_code == 403
        assert [post(first).text for _ in range(2)] == ["<Response/>"] * 2
        sent = wait_until(lambda: twilio.sent[ANA["From"]])
        post(second)
        wait_until(lambda: len(sent) == 2)
        assert "Ada" in sent[1].text and stack.sql("SELECT size FROM files") == [(3,)]

        assert post(ANA | {"MessageStatus": "undelivered", "ErrorCode": "30003"}, sent[1].ref).is_success
        [item] = wait_until(lambda: ok(stack.http.get("/v1/inbox", params={"all_scopes": True}))["data"])
        assert "30003" in item["reason"] and twilio.violations == []

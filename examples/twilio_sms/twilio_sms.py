"""A channel of your own: SMS and MMS through Twilio.

Put your account's SID and your public address in turnlane.toml. Then, in this folder:

    export TWILIO_AUTH_TOKEN=...
    turnlane channels check sms
    turnlane up
"""

import base64
import hmac
import mimetypes
from urllib.parse import parse_qsl, urlencode

from turnlane.features.channels.adapter import Adapter, Markup, PlatformError, Received, Remote, Report
from turnlane.sdk import ConfigError

UNSUBSCRIBED = 21610


class TwilioSms(Adapter):
    """A conversation is your number, ":" and the customer's."""

    api_url = "https://api.twilio.com"
    options = ("account_sid", "webhook_url")
    sends_per_second = 1

    def __init__(self, settings):
        super().__init__(settings)
        if missing := set(self.options) - settings.options.keys():
            raise ConfigError(f"options.{min(missing)} is missing. Add it")
        self.webhook_url = settings.options["webhook_url"]
        self.login = (settings.options["account_sid"], self.token)
        self.account_url = f"{self.api_url}/2010-04-01/Accounts/{self.login[0]}"

    def verify(self, request):
        # Twilio signs the public address. Behind a proxy, the request's own is another.
        url = self.webhook_url + (f"?{urlencode(request.query)}" if request.query else "")
        signed = url + "".join(name + value for name, value in sorted(_form(request).items()))
        expected = base64.b64encode(hmac.digest(self.secret.encode(), signed.encode(), "sha1"))
        return hmac.compare_digest(request.headers.get("x-twilio-signature", "").encode(), expected)

    def parse(self, request):
        form = _form(request)
        if ref := request.query.get("ref"):
            if form["MessageStatus"] in ("failed", "undelivered"):
                message = f"The carrier did not deliver it: Twilio's error {form.get('ErrorCode')}."
                yield Report(ref, PlatformError("failed", "undeliverable", message))
            elif form["MessageStatus"] in ("sent", "delivered"):
                yield Report(ref)
            return
        yield Received(
            id=form["MessageSid"],
            conversation=f"{form['To']}:{form['From']}",
            person=form["From"],
            text=form.get("Body", ""),
            files=[_media(form, number) for number in range(int(form.get("NumMedia", 0)))],
        )

    def respond(self, request):
        return "<Response/>", "text/xml"

    def markup(self, conversation, with_buttons):
        return Markup(limit=1600)

    def send(self, conversation, part):
        ours, _, theirs = conversation.partition(":")
        reports_to = f"{self.webhook_url}?{urlencode({'ref': part.ref})}"
        fields = {"From": ours, "To": theirs, "Body": part.text, "StatusCallback": reports_to}
        answer = self.http.request("POST", f"{self.account_url}/Messages.json", auth=self.login, data=fields)
        if answer.json.get("code") == UNSUBSCRIBED:
            raise PlatformError("failed", "blocked", "The customer has replied STOP.")
        if answer.status != 201:
            raise answer.error(answer.json.get("message", ""))

    def download(self, source, limit):
        if not source.startswith(f"{self.account_url}/"):
            raise PlatformError("failed", "refused", "The file is not in this Twilio account.")
        return self.http.download(source, limit, auth=self.login).body

    def check(self, webhook_url):
        answer = self.http.request("GET", f"{self.account_url}.json", auth=self.login)
        if answer.status != 200:
            raise answer.error(answer.json.get("message", ""))
        yield f"The token works, for {answer.json['friendly_name']}."
        # Unless it is asked to, Twilio does not send a webhook again after an error.
        yield f"Enter this as your number's webhook for messages: {self.webhook_url}#rp=all&rc=5"


def _form(request):
    return dict(parse_qsl(request.body.decode(errors="replace"), keep_blank_values=True))


def _media(form, number):
    media_type = form[f"MediaContentType{number}"]
    return Remote(
        form[f"MediaUrl{number}"], f"media{mimetypes.guess_extension(media_type) or ''}", media_type
    )

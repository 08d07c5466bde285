"""Meta's WhatsApp Cloud API."""

import hmac
import mimetypes
import time
from collections.abc import Iterator
from typing import Any, ClassVar
from urllib.parse import quote

from turnlane.core import jsonio
from turnlane.core.jsonio import Json
from turnlane.features.channels.adapter import Adapter, is_same
from turnlane.features.channels.events import (
    Click,
    Event,
    Part,
    PlatformError,
    Received,
    Remote,
    Report,
    Upload,
    Webhook,
)
from turnlane.features.channels.markup import Markup
from turnlane.features.channels.requests import bad_token, safe_to_repeat

# Meta sends a webhook again for seven days. Its signature has no time, so an older message can only be a recorded
# request that somebody is replaying.
_STALE_SECONDS = 8 * 86_400
_FILES = ("image", "audio", "video", "document")
_NOT_SAID = ("edit", "revoke", "reaction", "system", "request_welcome")
_RATE_LIMITS = (4, 80007, 130429, 131056)
_OUT_OF_SERVICE = (131016, 131057)
_CAUSES = {
    131047: (
        "window_closed",
        "The customer has not written for 24 hours, so WhatsApp accepts only a template. Resend this once they write.",
    ),
    131026: ("undeliverable", "WhatsApp cannot deliver to this customer."),
}


class _Marks(Markup):
    marks: ClassVar[dict[str, str]] = {"bold": "*", "italic": "_", "strike": "~", "code": "`", "block": "```"}


class WhatsApp(Adapter):
    """A conversation is the id of the business's number, `:` and the person."""

    api_url = "https://graph.facebook.com/v26.0"
    options = ("phone_number_id",)
    sends_per_second = 80
    typing_seconds = 20
    max_buttons = 3
    sends_files = True

    @property
    def verify_token(self) -> str:
        """The token for Meta's handshake.

        It is made from the app's secret, so that there is no third secret to keep.
        """
        return self._sign(b"turnlane verify token")[:32]

    def verify(self, request: Webhook) -> bool:
        if request.method == "GET":
            return is_same(request.query.get("hub.verify_token", ""), self.verify_token)
        return is_same(request.headers.get("x-hub-signature-256", ""), f"sha256={self._sign(request.body)}")

    def respond(self, request: Webhook) -> tuple[str, str]:
        return request.query.get("hub.challenge", ""), "text/plain"

    def parse(self, request: Webhook) -> Iterator[Event]:
        changes = (change for entry in request.json().get("entry", ()) for change in entry.get("changes", ()))
        for value in (change["value"] for change in changes if change["field"] == "messages"):
            number = value["metadata"]["phone_number_id"]
            if self.settings.options.get("phone_number_id", number) != number:
                continue
            for status in value.get("statuses", ()):
                if ref := status.get("biz_opaque_callback_data"):
                    cause = _failure((status.get("errors") or [{}])[0])
                    yield Report(ref, cause if status["status"] == "failed" else None)
            for message in sorted(value.get("messages", ()), key=lambda each: int(each["timestamp"])):
                is_fresh = int(message["timestamp"]) > time.time() - _STALE_SECONDS
                if is_fresh and message["type"] not in _NOT_SAID and "group_id" not in message:
                    yield _event(number, message, value.get("contacts", []))

    def markup(self, conversation: str, with_buttons: bool) -> Markup:
        return _Marks(1024 if with_buttons else 4096)

    def send(self, conversation: str, part: Part) -> None:
        number, _, person = conversation.partition(":")
        content: Json = {"body": part.text}
        kind = "text"
        if part.file:
            kind, content = self._upload(number, part.file)
        elif part.buttons:
            buttons = [
                {"type": "reply", "reply": {"id": data, "title": label}} for label, data in part.buttons
            ]
            kind = "interactive"
            content = {"type": "button", "body": {"text": part.text}, "action": {"buttons": buttons}}
        to = {"to" if person.isdecimal() else "recipient": person, "recipient_type": "individual"}
        self._post_message(number, to | {"type": kind, kind: content, "biz_opaque_callback_data": part.ref})

    def show_typing(self, conversation: str, message_id: str) -> None:
        shown = {"status": "read", "message_id": message_id, "typing_indicator": {"type": "text"}}
        self._post_message(conversation.partition(":")[0], shown)

    def download(self, source: str, limit: int) -> bytes:
        url = self._call("GET", quote(source, safe=""))["url"]
        return self.http.download(url, limit, headers=self._authorization).body

    def check(self, webhook_url: str) -> Iterator[str]:
        found = self._call("GET", self.settings.options.get("phone_number_id", "me"))
        yield f"The token works, for {found.get('display_phone_number') or found.get('name') or found['id']}."
        yield "In your Meta app, under WhatsApp > Configuration, enter:"
        yield f"  Callback URL: {webhook_url}"
        yield f"  Verify token: {self.verify_token}"
        yield "Then subscribe to the webhook field `messages`."

    @property
    def _authorization(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.token}"}

    def _sign(self, data: bytes) -> str:
        return hmac.digest(self.secret.encode(), data, "sha256").hex()

    def _upload(self, number: str, file: Upload) -> tuple[str, Json]:
        with safe_to_repeat():
            fields = {"messaging_product": "whatsapp", "type": file.media_type}
            files = {"file": (file.name, file.data, file.media_type)}
            media = {"id": self._call("POST", f"{number}/media", data=fields, files=files)["id"]}
        if file.media_type in ("image/jpeg", "image/png"):
            return "image", media
        kind = file.media_type.partition("/")[0]
        return (kind, media) if kind in ("audio", "video") else ("document", media | {"filename": file.name})

    def _post_message(self, number: str, fields: Json) -> None:
        self._call("POST", f"{number}/messages", json={"messaging_product": "whatsapp"} | fields)

    def _call(self, method: str, path: str, **options: Any) -> Json:
        answer = self.http.request(method, f"{self.api_url}/{path}", headers=self._authorization, **options)
        if answer.status == 200 and answer.json:
            return answer.json
        error = answer.json.get("error", {})
        failure, code = _failure(error), error.get("code")
        if code == 190:
            raise bad_token(failure.message)
        if code in _RATE_LIMITS:
            raise PlatformError("retry", "rate_limited", failure.message)
        if code in _OUT_OF_SERVICE:
            raise PlatformError("retry", "unavailable", failure.message)
        raise failure if code in _CAUSES else answer.error(failure.message if error else "")


def _failure(error: Json) -> PlatformError:
    code = error.get("code", 0)
    reason = error.get("error_data", {}).get("details") or error.get("message") or error.get("title")
    return PlatformError("failed", *_CAUSES.get(code, ("refused", f"WhatsApp's error {code}: {reason}")))


def _event(number: str, message: Json, contacts: list[Json]) -> Event:
    """Read one message as an event. A person with a username may have no phone number, so the user id comes first."""
    given = {message.get("from_user_id"), message.get("from")} - {None, ""}
    contact = next((each for each in contacts if given & {each.get("user_id"), each.get("wa_id")}), {})
    person = message.get("from_user_id") or contact.get("user_id") or message.get("from")
    origin: Json = {
        "conversation": f"{number}:{person}",
        "person": person or "",
        "person_name": contact.get("profile", {}).get("name", ""),
    }
    kind = message["type"]
    content: Any = message.get(kind)
    match content:
        case {"button_reply": {"id": str(data)}}:
            return Click(**origin, data=data)
        case {"body": str(text)} | {"text": str(text)} | {"list_reply": {"title": str(text)}} if (
            kind != "order"
        ):
            return Received(**origin, id=message["id"], text=text)
        case {"id": str(source), "mime_type": str(described)} if kind in _FILES:
            media_type = described.partition(";")[0].strip()
            name = content.get("filename") or kind + (mimetypes.guess_extension(media_type) or "")
            files = [Remote(source, name, media_type)]
            return Received(**origin, id=message["id"], text=content.get("caption", ""), files=files)
    shown = f": {jsonio.dumps(content)}" if kind in ("location", "contacts", "order", "interactive") else ""
    return Received(**origin, id=message["id"], text=f"[{kind}{shown}]")

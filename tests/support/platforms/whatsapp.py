"""A stand-in for the WhatsApp Cloud API. A send must be the request that pywa makes for the same message."""

import hmac
import json
import threading
import time

import httpx
import pywa
from pywa.types import Button
from pywa.utils import webhook_updates_validator

from tests.support.platforms.base import Hook, Platform, Sent, number

NUMBER = "1065550100"
_CODES = {"429": (400, 131056), "401": (401, 190), "blocked": (400, 131026), "window": (400, 131047)}


class _Made(Exception):
    pass


def _stop(request):
    raise _Made(json.loads(request.content))


class WhatsApp(Platform):
    kind, token = "whatsapp", "whatsapp-token-of-the-tests"

    def __init__(self, **options):
        super().__init__(**options)
        self._pywa = pywa.WhatsApp(
            NUMBER, self.token, session=httpx.Client(transport=httpx.MockTransport(_stop))
        )
        self._chats, self._pywa_lock = {}, threading.Lock()

    def conversation(self, person, group=None):
        return f"{NUMBER}:US.{person}"

    def sign(self, *values, field="messages"):
        about = {"messaging_product": "whatsapp", "metadata": {"phone_number_id": NUMBER}}
        entries = [{"id": "1", "changes": [{"field": field, "value": about | value}]} for value in values]
        body = json.dumps({"object": "whatsapp_business_account", "entry": entries}).encode()
        signature = f"sha256={hmac.digest(self.secret.encode(), body, 'sha256').hex()}"
        assert webhook_updates_validator(self.secret, body, signature)
        return Hook(body, {"X-Hub-Signature-256": signature, "Content-Type": "application/json"})

    def value(self, person, kind, content, **more):
        sender = {"from": f"1555{person}", "from_user_id": f"US.{person}"}
        message = {"id": f"wamid.{number()}", "timestamp": str(int(time.time())), "type": kind, kind: content}
        self._chats[message["id"]] = self.conversation(person)
        contact = {"profile": {"name": f"P{person}"}, "user_id": f"US.{person}", "wa_id": f"1555{person}"}
        return {"contacts": [contact], "messages": [sender | message | more]}

    def message(self, person, text, group=None, file=None, held=None, **more):
        if not file:
            return self.sign(self.value(person, "text", {"body": text}, **more))
        kind = {"image/jpeg": "image", "audio/ogg": "audio"}.get(file.media_type, "document")
        named = {"filename": file.name} if kind == "document" else {}
        content = {"id": self.host(file, held), "mime_type": f"{file.media_type}; codecs=x", "caption": text}
        return self.sign(self.value(person, kind, content | named))

    def click(self, person, data, group=None):
        pressed = {"type": "button_reply", "button_reply": {"id": data, "title": "Yes"}}
        return self.sign(self.value(person, "interactive", pressed))

    def status(self, sent, status, code=None):
        errors = {"errors": [{"code": code, "title": "It went wrong"}]} if code else {}
        return self.sign(
            {"statuses": [{"id": "w", "status": status, "biz_opaque_callback_data": sent.ref, **errors}]}
        )

    def refusal(self, fault):
        status, code = _CODES[fault]
        return status, {"error": {"message": f"Refused for {self.token}", "code": code}}

    def route(self, request):
        if request.headers["Authorization"] != f"Bearer {self.token}":
            return self.refusal("401")
        match request.path.split("/")[1:]:
            case ["me"]:
                return 200, {"id": "1", "name": "Shop"}
            case ["media", its_id]:
                return self.serve_file(its_id)
            case [its_id]:
                return 200, {"url": f"{self.url}/media/{its_id}"}
            case [_, "media"]:
                assert request.fields == {
                    "messaging_product": "whatsapp",
                    "type": request.files["file"].media_type,
                }
                return 200, {"id": self.host(request.files["file"])}
            case [its_number, "messages"] if "typing_indicator" in request.fields:
                assert request.fields == self._as_pywa("indicate_typing", request.fields["message_id"])
                self.typing[self._chats[request.fields["message_id"]]] += 1
            case [its_number, "messages"]:
                person = request.fields.get("to") or request.fields["recipient"]
                self.accept(f"{its_number}:{person}", self._read(person, request.fields))
        return 200, {"messages": [{"id": f"wamid.{number()}"}]}

    def _read(self, person, fields):
        content, ref = fields[fields["type"]], fields["biz_opaque_callback_data"]
        if fields["type"] in ("image", "document"):
            return Sent(file=self.files[content["id"]], ref=ref)
        replies = [each["reply"] for each in content.get("action", {}).get("buttons", ())]
        text = content["body"]["text"] if replies else content["body"]
        assert text.strip() and len(text) <= (1024 if replies else 4096) and len(replies) <= 3
        assert all(len(each["title"]) <= 20 and len(each["id"]) <= 256 for each in replies)
        buttons = [Button(title=each["title"], callback_data=each["id"]) for each in replies]
        expected = self._as_pywa("send_message", person, text, buttons=buttons or None, tracker=ref)
        expected.get("text", {}).pop("preview_url", None)
        assert fields == expected, (fields, expected)
        return Sent(text, text, {each["title"]: each["id"] for each in replies}, ref=ref)

    def _as_pywa(self, method, *arguments, **options):
        try:
            with self._pywa_lock:
                getattr(self._pywa, method)(*arguments, **options)
        except _Made as made:
            return made.args[0]

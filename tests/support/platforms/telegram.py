"""A stand-in for Telegram's Bot API. Its fields, types and limits are those of python-telegram-bot."""

import inspect
import json
import time
from functools import cache
from xml.etree import ElementTree

import telegram
from telegram.constants import InlineKeyboardButtonLimit, MessageLimit

from tests.support.platforms.base import Hook, Platform, Refusal, Sent, number

_TAGS = {"message", "b", "i", "s", "code", "pre", "a"}
BOT = {"id": 4242, "is_bot": True, "first_name": "Shop", "username": "shop_bot"}


@cache
def _fields_of(method):
    return set(inspect.signature(getattr(telegram.Bot, method)).parameters)


def read_html(written):
    """The text that a customer sees. It fails for what Telegram would refuse, or would not show as it was meant."""
    root = ElementTree.fromstring(f"<message>{written}</message>")
    tags, text = [each.tag for each in root.iter()], "".join(root.itertext())
    assert set(tags) <= _TAGS and len(tags) - 1 <= MessageLimit.MESSAGE_ENTITIES
    assert not any(len(each) for each in root.iter() if each.tag in ("code", "pre"))
    assert text.strip() and len(text.encode("utf-16-le")) // 2 <= MessageLimit.MAX_TEXT_LENGTH
    return text


class Telegram(Platform):
    kind, token = "telegram", "4242:telegram-token-of-the-tests"

    def __init__(self, **options):
        super().__init__(**options)
        # For polling: the updates that are not confirmed, and the most requests that have waited for them at once.
        self.updates, self.most_polls, self._polls = [], 0, []
        self.webhook, self.moved = "", {}

    def conversation(self, person, group=None):
        return f"-{group}" if group else str(person)

    def sign(self, update):
        telegram.Update.de_json(update, None)
        headers = {"X-Telegram-Bot-Api-Secret-Token": self.secret, "Content-Type": "application/json"}
        return Hook(json.dumps(update).encode(), headers)

    def message(self, person, text, group=None, file=None, held=None, update="message", **more):
        message = self._message(person, group) | {"caption" if file else "text": text} | more
        if file:
            about = {"file_id": self.host(file, held), "file_unique_id": "u", "mime_type": file.media_type}
            thumbnail = {"file_id": "thumbnail", "file_unique_id": "t", "width": 9, "height": 9}
            message |= {
                "image/jpeg": {"photo": [thumbnail, about | {"width": 900, "height": 900}]},
                "audio/ogg": {"voice": about | {"duration": 2}},
            }.get(file.media_type, {"document": about | {"file_name": file.name}})
        return self.sign({"update_id": number(), update: message})

    def click(self, person, data, group=None):
        asking = self._message(person, group)
        click = {"id": self.conversation(person), "from": asking["from"], "chat_instance": "1", "data": data}
        return self.sign(
            {"update_id": number(), "callback_query": click | {"message": asking | {"from": BOT}}}
        )

    def offer(self, hook):
        self.updates.append(json.loads(hook.body))

    def refusal(self, fault):
        status = 403 if fault == "blocked" else int(fault)
        reasons = {
            403: "Forbidden: bot was blocked by the user",
            429: "Too Many Requests",
            401: "Unauthorized",
        }
        parameters = {"parameters": {"retry_after": 1}} if status == 429 else {}
        return status, {"ok": False, "error_code": status, "description": reasons[status], **parameters}

    def route(self, request):
        if request.path.startswith(f"/file/bot{self.token}/files/"):
            return self.serve_file(request.path.rpartition("/")[2])
        _, bot, method = request.path.split("/")
        if bot != f"bot{self.token}":
            return self.refusal("401")
        assert request.fields.keys() | request.files.keys() <= _fields_of(method)
        return 200, {"ok": True, "result": self._result(method, request.fields, request.files)}

    def _result(self, method, fields, files):
        chat = ":".join(str(fields[name]) for name in ("chat_id", "message_thread_id") if name in fields)
        if chat in self.moved:
            moved = {"migrate_to_chat_id": int(self.moved[chat])}
            raise Refusal(400, {"ok": False, "description": "Bad Request: upgraded", "parameters": moved})
        match method:
            case "sendMessage":
                assert fields["parse_mode"] == "HTML"
                markup = telegram.InlineKeyboardMarkup.de_json(
                    fields.get("reply_markup", {"inline_keyboard": []})
                )
                buttons = {each.text: each.callback_data for row in markup.inline_keyboard for each in row}
                assert all(
                    len(data) <= InlineKeyboardButtonLimit.MAX_CALLBACK_DATA for data in buttons.values()
                )
                self.accept(chat, Sent(read_html(fields["text"]), fields["text"], buttons))
            case "sendPhoto" | "sendDocument":
                self.accept(chat, Sent(file=files[method[4:].lower()]))
            case "sendChatAction":
                self.typing[chat] += 1
            case "answerCallbackQuery" if "text" in fields:
                self.notices[fields["callback_query_id"]].append(fields["text"])
            case "getFile":
                return {"file_path": f"files/{fields['file_id']}"}
            case "getMe":
                return BOT
            case "getWebhookInfo":
                return {"url": self.webhook, "pending_update_count": 0}
            case "getUpdates":
                return self._poll(fields)
        return True

    def _poll(self, fields):
        if self.webhook:
            raise Refusal(
                409, {"ok": False, "description": "Conflict: can't use getUpdates while webhook is active"}
            )
        for update in [each for each in self.updates if each["update_id"] < fields.get("offset", 0)]:
            self.updates.remove(update)
        self._polls.append(None)
        self.most_polls, until = max(self.most_polls, len(self._polls)), time.monotonic() + 0.5
        while not self.updates and time.monotonic() < until and not self.closed.wait(0.02):
            pass
        self._polls.pop()
        return self.updates[:100]

    def _message(self, person, group):
        chat = {"id": -group, "type": "supergroup"} if group else {"id": person, "type": "private"}
        sender = {"id": person, "is_bot": False, "first_name": f"P{person}"}
        return {"message_id": number(), "date": int(time.time()), "chat": chat, "from": sender}

"""Telegram's Bot API."""

import html
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from turnlane.config.channels import Channel
from turnlane.core import jsonio
from turnlane.core.errors import ConfigError
from turnlane.core.jsonio import Json
from turnlane.features.channels.adapter import Adapter, is_same
from turnlane.features.channels.events import (
    Click,
    Event,
    Part,
    PlatformError,
    Received,
    Remote,
    Webhook,
    too_large,
)
from turnlane.features.channels.markdown import Span
from turnlane.features.channels.markup import Markup, utf16_length
from turnlane.features.channels.requests import Answer, bad_token

_TAGS = {"bold": "b", "italic": "i", "strike": "s", "code": "code", "block": "pre"}
# Telegram drops a message's formatting after this many styled pieces, which it calls entities.
_MAX_ENTITIES = 100
_MENTION = re.compile(r"(?<![\w/])(@\w{3,})")
_UPDATES = ["message", "callback_query"]
_POLL_SECONDS = 5
# The name and the media type of a file that comes without them. An animation also has a `document`.
_FILES = {
    "photo": ("photo.jpg", "image/jpeg"),
    "voice": ("voice.ogg", "audio/ogg"),
    "audio": ("audio.mp3", "audio/mpeg"),
    "video": ("video.mp4", "video/mp4"),
    "video_note": ("video.mp4", "video/mp4"),
    "document": ("file", "application/octet-stream"),
}
# What customers can send besides text and files, and which of its fields the agent is told.
_OTHERS = {
    "venue": ("title", "address"),
    "location": ("latitude", "longitude"),
    "contact": ("first_name", "last_name", "phone_number"),
    "sticker": ("emoji",),
    "dice": ("emoji", "value"),
    "poll": ("question",),
    "story": (),
}


class _Html(Markup):
    def __init__(self, in_group: bool) -> None:
        super().__init__(4096)
        self._in_group = in_group

    def write_span(self, span: Span) -> str:
        # Telegram notifies whoever is named in a group, unless the name is written as code.
        may_mention = self._in_group and not span.url and not {"code", "block"} & set(span.styles)
        written = ""
        for place, piece in enumerate(_MENTION.split(span.text) if may_mention else [span.text]):
            text = html.escape(piece, quote=False)
            for tag in ["code"] if place % 2 else [_TAGS[style] for style in span.styles[::-1]]:
                text = text and f"<{tag}>{text}</{tag}>"
            written += text
        return written

    def write_link(self, label: Sequence[Span], url: str) -> str:
        return f'<a href="{html.escape(url)}">{"".join(map(self.write_span, label))}</a>'

    def fits(self, spans: Sequence[Span]) -> bool:
        """Whether the spans fit in one message. Tags do not count towards its length."""
        is_short = sum(utf16_length(span.text) for span in spans) <= self.limit
        return is_short and self.write(spans).count("</") <= _MAX_ENTITIES


class Telegram(Adapter):
    """A conversation is a chat's id, followed by `:` and a topic's id if it is in one."""

    api_url = "https://api.telegram.org"
    sends_per_second = 30
    typing_seconds = 4
    max_buttons = 12
    max_label = 60
    sends_files = True

    def __init__(self, settings: Channel) -> None:
        super().__init__(settings)
        if self.secret and not re.fullmatch(r"[\w-]{1,256}", self.secret, re.ASCII):
            raise ConfigError("Telegram takes only letters, digits, _ and - in a secret. Change secret_env")

    def verify(self, request: Webhook) -> bool:
        return is_same(request.headers.get("x-telegram-bot-api-secret-token", ""), self.secret)

    def parse(self, request: Webhook) -> Iterator[Event]:
        return self._events(request.json())

    def listen(self, take: Callable[[Iterable[Event]], None], may_go_on: Callable[[], bool]) -> None:
        """Poll for updates, and pass their events to `take`.

        Asking with an offset confirms the updates before it. Others come again, to whoever polls next.
        """
        offset = None
        while may_go_on():
            asked = {"offset": offset, "timeout": _POLL_SECONDS, "allowed_updates": _UPDATES}
            updates = self._call("getUpdates", asked, longer_by=_POLL_SECONDS)
            take([])
            for update in updates:
                take(self._events(update))
            # An offset is used once: after an idle week, Telegram's numbers start again, perhaps lower.
            offset = updates[-1]["update_id"] + 1 if updates else None

    def markup(self, conversation: str, with_buttons: bool) -> Markup:
        return _Html(in_group=conversation.startswith("-"))

    def send(self, conversation: str, part: Part) -> None:
        fields = _address(conversation)
        if file := part.file:
            is_photo = file.media_type in ("image/jpeg", "image/png") and len(file.data) <= 10**7
            kind = "photo" if is_photo else "document"
            self._call(f"send{kind.title()}", fields, files={kind: (file.name, file.data, file.media_type)})
            return
        if part.buttons:
            rows = [[{"text": label, "callback_data": data}] for label, data in part.buttons]
            fields["reply_markup"] = {"inline_keyboard": rows}
        self._call("sendMessage", fields | {"text": part.text, "parse_mode": "HTML"})

    def show_typing(self, conversation: str, message_id: str) -> None:
        self._call("sendChatAction", _address(conversation) | {"action": "typing"})

    def acknowledge(self, click: Click, refusal: str | None) -> None:
        self._call("answerCallbackQuery", {"callback_query_id": click.context["id"], "text": refusal})
        if refusal is None:
            self._call("editMessageReplyMarkup", click.context["message"])

    def download(self, source: str, limit: int) -> bytes:
        path = self._call("getFile", {"file_id": source})["file_path"]
        return self.http.download(f"{self.api_url}/file/bot{self.token}/{path}", limit).body

    def check(self, webhook_url: str) -> Iterator[str]:
        yield f"The token works. The bot is @{self._call('getMe', {})['username']}."
        info, settings = self._call("getWebhookInfo", {}), self.settings
        api = f"{self.api_url}/bot${settings.token_env}"
        if settings.poll and info["url"]:
            message = f"A bot with a webhook cannot be polled. Remove it with: curl {api}/deleteWebhook"
            raise PlatformError("failed", "refused", message)
        if settings.poll:
            yield "A worker polls for its messages, so there is nothing to enter on Telegram."
            return
        yield "Its webhook is set." if info["url"] == webhook_url else "Set its webhook with:"
        yield f"  curl {api}/setWebhook -d url={webhook_url} -d secret_token=${settings.secret_env}"
        if error := info.get("last_error_message"):
            yield f"Telegram's last error: {error}. Updates that wait: {info['pending_update_count']}."

    def _events(self, update: Json) -> Iterator[Event]:
        click = update.get("callback_query")
        message = click.get("message") if click else update.get("message")
        person = (click or message or {}).get("from")
        # Whoever writes in the name of a group or a channel has a bot, or Telegram itself, as the sender.
        if not message or not person or person["is_bot"] or (not click and "sender_chat" in message):
            return
        chat = str(message["chat"]["id"])
        origin: Json = {
            "conversation": f"{chat}:{message['message_thread_id']}"
            if message.get("is_topic_message")
            else chat,
            "person": str(person["id"]),
            "group": None if message["chat"]["type"] == "private" else chat,
            "person_name": f"{person['first_name']} {person.get('last_name', '')}".strip(),
        }
        if click:
            context = {"id": click["id"], "message": {"chat_id": chat, "message_id": message["message_id"]}}
            yield Click(**origin, data=click.get("data", ""), context=context)
            return
        # Each bot numbers a chat's messages by itself, and a channel's token may be changed to another bot's.
        its_id = f"{self.token.partition(':')[0]}:{message['message_id']}"
        yield Received(**origin, id=its_id, text=_text_of(message), files=list(_files_of(message)))

    def _call(self, method: str, fields: Json, **options: Any) -> Any:
        given = {name: value for name, value in fields.items() if value is not None}
        body: Json = {"data" if "files" in options else "json": given}
        answer = self.http.request("POST", f"{self.api_url}/bot{self.token}/{method}", **body, **options)
        found = answer.json
        if found.get("ok"):
            return found["result"]
        # The group has become a supergroup, and nothing was sent.
        if (moved := found.get("parameters", {}).get("migrate_to_chat_id")) not in (
            None,
            fields.get("chat_id"),
        ):
            return self._call(method, fields | {"chat_id": moved}, **options)
        raise _error(answer, found)


def _error(answer: Answer, found: Json) -> PlatformError:
    reason = found.get("description", "")
    if answer.status == 403:
        return PlatformError("failed", "blocked", f"Telegram does not let the bot write there: {reason}")
    if answer.status == 404:
        return bad_token("Telegram knows no such bot")
    if "file is too big" in reason:
        return too_large()
    return answer.error(reason, found.get("parameters", {}).get("retry_after"))


def _address(conversation: str) -> Json:
    chat, _, topic = conversation.partition(":")
    return {"chat_id": int(chat), "message_thread_id": int(topic) if topic else None}


def _text_of(message: Json) -> str:
    for kind, names in _OTHERS.items():
        if kind in message:
            return f"[{kind}: {jsonio.dumps({name: message[kind][name] for name in names if name in message[kind]})}]"
    entities = message.get("entities") or message.get("caption_entities") or ()
    hidden_links = "".join(f" ({each['url']})" for each in entities if each["type"] == "text_link")
    return str(message.get("text") or message.get("caption") or "") + hidden_links


def _files_of(message: Json) -> Iterator[Remote]:
    for kind, (name, media_type) in _FILES.items():
        if file := message.get(kind):
            # A photo comes in several sizes, the largest last.
            file = file[-1] if kind == "photo" else file
            about = file.get("file_name", name), file.get("mime_type", media_type), file.get("file_size")
            yield Remote(file["file_id"], *about)

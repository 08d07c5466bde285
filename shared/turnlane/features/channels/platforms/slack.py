"""Slack's Events API and Web API."""

import hmac
import html
import re
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from importlib.util import find_spec
from typing import ClassVar
from urllib.parse import parse_qs, urlsplit

from turnlane.config.channels import Channel
from turnlane.core import jsonio
from turnlane.core.errors import ConfigError
from turnlane.core.jsonio import Json
from turnlane.features.channels.adapter import Adapter, is_same, secret_in
from turnlane.features.channels.events import Click, Event, Part, PlatformError, Received, Remote, Webhook
from turnlane.features.channels.markdown import Span
from turnlane.features.channels.markup import Markup
from turnlane.features.channels.requests import bad_token, safe_to_repeat

_STALE_SECONDS = 300
_SAID = (None, "file_share", "thread_broadcast")
_BAD_TOKEN = ("invalid_auth", "not_authed", "token_revoked", "token_expired", "account_inactive")
_SHUT_OUT = ("not_in_channel", "channel_not_found", "is_archived", "restricted_action")
_MAY_HAVE_WORKED = ("internal_error", "fatal_error")
_LINK = re.compile(r"<((?:https?|mailto|tel):[^|>]*)(?:\|([^>]*))?>")
_SCOPES = "app_mentions:read chat:write im:history channels:history groups:history files:read files:write"
_EVENTS = "app_mention message.im message.channels message.groups"


class _Mrkdwn(Markup):
    marks: ClassVar[dict[str, str]] = {"bold": "*", "italic": "_", "strike": "~", "code": "`", "block": "```"}

    def escape(self, text: str) -> str:
        """Escape `&`, `<` and `>`. Every mention begins with `<`, so the text can then mention nobody."""
        return html.escape(text, quote=False)

    def write_link(self, label: Sequence[Span], url: str) -> str:
        return f"<{self.escape(url).replace('|', '%7C')}|{self.escape(''.join(span.text for span in label))}>"


class Slack(Adapter):
    """A conversation is a channel's id, followed by `:` and a thread's `ts` if it is in one."""

    api_url = "https://slack.com/api"
    options = ("app_token_env",)
    typing_seconds = 60
    max_buttons = 12
    max_label = 75
    sends_files = True

    def __init__(self, settings: Channel) -> None:
        super().__init__(settings)
        if settings.poll:
            self._app_token = secret_in(settings.options.get("app_token_env"), "options.app_token_env")
            if find_spec("slack_sdk") is None:
                install = 'In your clone of Turnlane, run pip install ".[slack]", or remove poll'
                raise ConfigError(f"Socket Mode needs Slack's library. {install}")

    def verify(self, request: Webhook) -> bool:
        stamp = request.headers.get("x-slack-request-timestamp", "")
        if not re.fullmatch(r"[0-9]{1,12}", stamp) or abs(time.time() - int(stamp)) > _STALE_SECONDS:
            return False
        signature = hmac.digest(self.secret.encode(), f"v0:{stamp}:".encode() + request.body, "sha256")
        return is_same(request.headers.get("x-slack-signature", ""), f"v0={signature.hex()}")

    def parse(self, request: Webhook) -> Iterator[Event]:
        return _events(_payload(request))

    def respond(self, request: Webhook) -> tuple[str, str]:
        return _payload(request).get("challenge", ""), "text/plain"

    def listen(self, take: Callable[[Iterable[Event]], None], may_go_on: Callable[[], bool]) -> None:
        from turnlane.features.channels.platforms.slack_socket import listen

        listen(self._open_socket(), self._app_token, lambda payload: take(_events(payload)), may_go_on)

    def markup(self, conversation: str, with_buttons: bool) -> Markup:
        # Slack itself would cut a longer text, anywhere.
        return _Mrkdwn(3000 if with_buttons else 4000)

    def pace_key(self, conversation: str) -> str:
        return conversation.partition(":")[0]

    def send(self, conversation: str, part: Part) -> None:
        channel, _, thread = conversation.partition(":")
        if file := part.file:
            with safe_to_repeat():
                place = self._call("files.getUploadURLExternal", filename=file.name, length=len(file.data))
                if (
                    stored := self.http.request("POST", place["upload_url"], content=file.data)
                ).status != 200:
                    raise stored.error()
            files = jsonio.dumps([{"id": place["file_id"], "title": file.name}])
            self._call("files.completeUploadExternal", files=files, channel_id=channel, thread_ts=thread)
            return
        blocks = jsonio.dumps(_blocks(part)) if part.buttons else None
        self._call("chat.postMessage", channel=channel, thread_ts=thread, text=part.text, blocks=blocks)

    def show_typing(self, conversation: str, message_id: str) -> None:
        channel, _, thread = conversation.partition(":")
        if thread:
            self._call(
                "assistant.threads.setStatus", channel_id=channel, thread_ts=thread, status="is typing…"
            )

    def acknowledge(self, click: Click, refusal: str | None) -> None:
        channel, _, thread = click.conversation.partition(":")
        if refusal:
            self._call(
                "chat.postEphemeral", channel=channel, thread_ts=thread, user=click.person, text=refusal
            )
        else:
            self._call("chat.update", channel=channel, blocks="[]", **click.context)

    def download(self, source: str, limit: int) -> bytes:
        # A file that was shared from elsewhere has any address, which must get no request and no token.
        url, api = urlsplit(source), urlsplit(self.api_url)
        if (url.scheme, url.netloc) not in ((api.scheme, api.netloc), ("https", f"files.{api.netloc}")):
            raise PlatformError("failed", "refused", "The file is not stored by Slack.")
        answer = self.http.download(source, limit, headers={"Authorization": f"Bearer {self.token}"})
        is_page = answer.headers.get("content-type", "").startswith("text/html")
        if is_page and "content-disposition" not in answer.headers:
            message = "Slack sent its sign-in page in place of a file. Give the app the scope files:read."
            raise PlatformError("failed", "bad_token", message)
        return answer.body

    def check(self, webhook_url: str) -> Iterator[str]:
        found = self._call("auth.test")
        yield f"The token works. The bot is {found['user']}, in {found['team']}."
        if self.settings.poll:
            self._open_socket()
            yield "The app-level token works. In your Slack app, turn on Interactivity, and enter:"
        else:
            yield "In your Slack app, enter:"
            yield f"  Request URL, under both Event Subscriptions and Interactivity: {webhook_url}"
        yield f"  Bot events: {_EVENTS}"
        yield f"  Bot token scopes: {_SCOPES}"

    def _open_socket(self) -> str:
        return str(self._call("apps.connections.open", self._app_token)["url"])

    def _call(self, method: str, token: str | None = None, /, **fields: object) -> Json:
        """Call a method of the Web API, and raise PlatformError if it fails. Most errors come with the status 200."""
        headers = {"Authorization": f"Bearer {token or self.token}"}
        given = {name: value for name, value in fields.items() if value}
        answer = self.http.request("POST", f"{self.api_url}/{method}", headers=headers, data=given)
        if (found := answer.json).get("ok"):
            return found
        reason = found.get("error", "")
        message = f"Slack answered {reason}{' ' + found['needed'] if 'needed' in found else ''}."
        if answer.status != 200 or not reason or reason in _MAY_HAVE_WORKED:
            raise answer.error(reason)
        if reason in _BAD_TOKEN:
            raise bad_token(message)
        if reason in ("ratelimited", "rate_limited", "service_unavailable"):
            raise PlatformError("retry", "unavailable" if "service" in reason else "rate_limited", message)
        raise PlatformError("failed", "blocked" if reason in _SHUT_OUT else "refused", message)


def _payload(request: Webhook) -> Json:
    if request.headers.get("content-type", "").startswith("application/json"):
        return dict(request.json())
    return dict(jsonio.parse(parse_qs(request.body.decode()).get("payload", ["{}"])[0]))


def _events(payload: Json) -> Iterator[Event]:
    if payload.get("type") == "block_actions" and (asking := payload.get("message")):
        origin = _origin(payload["channel"]["id"], asking, payload["user"]["id"])
        context = {"ts": asking["ts"], "text": asking["text"]}
        yield Click(**origin, data=payload["actions"][0].get("value", ""), context=context)
    event = payload.get("event", {})
    is_said = event.get("type") in ("message", "app_mention") and event.get("subtype") in _SAID
    bots = [each["user_id"] for each in payload.get("authorizations", ()) if each.get("is_bot")]
    if not is_said or {"bot_id", "edited"} & event.keys() or event.get("user") in (None, "USLACKBOT", *bots):
        return
    origin, text = _origin(event["channel"], event, event["user"]), event.get("text", "")
    for bot in bots:
        text = text.replace(f"<@{bot}>", "")
    # A mention comes twice, as `app_mention` and as `message`. Either must count, since only the first is kept.
    is_addressed = not origin["group"] or event["type"] == "app_mention" or text != event.get("text", "")
    if is_addressed or "thread_ts" in event:
        files = [_remote(file) for file in event.get("files", ())]
        said = _plain(text) or ("" if files else "[mention]")
        yield Received(**origin, id=event["ts"], text=said, files=files, overheard=not is_addressed)


def _origin(channel: str, message: Json, person: str) -> Json:
    """Work out a message's conversation, person and group.

    Outside direct messages, each thread is a conversation, and the bot answers in it.
    """
    is_direct = channel.startswith("D")
    thread = message.get("thread_ts") or message["ts"]
    # A direct message is in no thread, though it gets a `thread_ts` once somebody starts one on it.
    if is_direct and thread == message["ts"]:
        thread = None
    conversation = f"{channel}:{thread}" if thread else channel
    return {"conversation": conversation, "person": person, "group": None if is_direct else channel}


def _remote(file: Json) -> Remote:
    media_type = file.get("mimetype") or "application/octet-stream"
    if file.get("subtype") == "slack_audio":
        media_type = media_type.replace("video/", "audio/")
    return Remote(file.get("url_private", ""), file.get("name") or "file", media_type, file.get("size"))


def _plain(text: str) -> str:
    def unlinked(found: re.Match[str]) -> str:
        url, label = found[1], found[2]
        return url if not label else label if url.endswith(label) else f"{label} ({url})"

    # Slack escapes only these three, so `html.unescape` would change a URL's `&copy=1`.
    return _LINK.sub(unlinked, text).replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&").strip()


def _blocks(part: Part) -> list[Json]:
    buttons = [
        {"type": "button", "text": {"type": "plain_text", "text": label}, "action_id": data, "value": data}
        for label, data in part.buttons
    ]
    # Unless it is verbatim, a block turns @here into a mention.
    text = {"type": "mrkdwn", "text": part.text, "verbatim": True}
    return [{"type": "section", "text": text}, {"type": "actions", "elements": buttons}]

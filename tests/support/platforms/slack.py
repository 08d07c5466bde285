"""A stand-in for Slack's Web API and Socket Mode. Signatures, fields and blocks are checked with slack_sdk."""

import html
import inspect
import json
import re
import threading
import time
from contextlib import suppress
from functools import cache
from urllib.parse import parse_qs, urlencode

from slack_sdk import WebClient
from slack_sdk.models.blocks import Block
from slack_sdk.signature import SignatureVerifier
from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

from tests.support.platforms.base import Attached, Hook, Platform, Sent, number

BOT = "UBOT"
_LINK = re.compile(r"<(?:https?|mailto|tel):[^|<>]*\|([^<>]*)>")


@cache
def _fields_of(method):
    return set(inspect.signature(getattr(WebClient, method.replace(".", "_"))).parameters)


def read_mrkdwn(written, limit=4000):
    """The text that a customer sees, apart from its marks. It fails if anything but a link is in <>."""
    text = _LINK.sub(r"\1", written)
    assert text.strip() and len(written) <= limit and not {"<", ">"} & set(text)
    return html.unescape(text)


class Slack(Platform):
    kind, token, app_token = "slack", "xoxb-token-of-the-tests", "xapp-token-of-the-tests"

    def __init__(self, **options):
        super().__init__(**options)
        self.sockets, self.acknowledged, self._socket_server, self._uploads = [], [], None, {}

    def __exit__(self, *_):
        if self._socket_server:
            self._socket_server.shutdown()
        super().__exit__()

    def conversation(self, person, group=None):
        return f"C{group}:{group}.000100" if group else f"D{person}"

    def sign(self, payload, age=0):
        is_click = payload["type"] == "block_actions"
        body = urlencode({"payload": json.dumps(payload)}) if is_click else json.dumps(payload)
        stamp = str(int(time.time()) - age)
        headers = {
            "X-Slack-Request-Timestamp": stamp,
            "X-Slack-Signature": SignatureVerifier(self.secret).generate_signature(
                timestamp=stamp, body=body
            ),
            "Content-Type": "application/x-www-form-urlencoded" if is_click else "application/json",
        }
        return Hook(body.encode(), headers)

    def message(self, person, text, group=None, file=None, held=None, mention=True, age=0, **more):
        channel, _, thread = self.conversation(person, group).partition(":")
        text = (f"<@{BOT}> " if group and mention else "") + html.escape(text, quote=False)
        event = {
            "type": "message",
            "channel": channel,
            "user": f"U{person}",
            "text": text,
            "ts": f"{number()}.1",
        }
        if thread:
            event["thread_ts"] = thread
        if file:
            url = f"{self.url}/files/{self.host(file, held)}"
            about = {
                "name": file.name,
                "mimetype": file.media_type,
                "size": len(file.data),
                "url_private": url,
            }
            event |= {"subtype": "file_share", "files": [about]}
        event = {name: value for name, value in (event | more).items() if value is not None}
        bots = [{"user_id": BOT, "is_bot": True}]
        return self.sign(
            {"type": "event_callback", "event_id": number(), "authorizations": bots, "event": event}, age
        )

    def click(self, person, data, group=None, **more):
        channel, _, thread = self.conversation(person, group).partition(":")
        asking = {"ts": f"{number()}.1", "text": "Sure?"} | ({"thread_ts": thread} if thread else {})
        where = {"channel": {"id": channel}, "user": {"id": f"U{person}"}, "message": asking | more}
        return self.sign({"type": "block_actions", "actions": [{"value": data}], **where})

    def offer(self, hook):
        """Sends the event on the newest socket, and returns its envelope's id."""
        is_click = hook.body.startswith(b"payload=")
        payload = json.loads(parse_qs(hook.body.decode())["payload"][0] if is_click else hook.body)
        envelope = {
            "type": "interactive" if is_click else "events_api",
            "envelope_id": f"e{number()}",
            "payload": payload,
        }
        self.sockets[-1].send(json.dumps(envelope))
        return envelope["envelope_id"]

    def refusal(self, fault):
        if fault == "429":
            return 429, {"ok": False, "error": "ratelimited"}, {"Retry-After": 1}
        return 200, {
            "ok": False,
            "error": {"401": "invalid_auth", "blocked": "not_in_channel"}.get(fault, fault),
        }

    def route(self, request):
        method, fields = request.path[1:], request.fields
        if method.startswith("upload/"):
            self._uploads[method[7:]] = request.body
            return 200, b"OK"
        token = self.app_token if method == "apps.connections.open" else self.token
        if request.headers["Authorization"] != f"Bearer {token}":
            return self.refusal("401")
        if method.startswith("files/"):
            return self.serve_file(method[6:])
        assert fields.keys() <= _fields_of(method)
        channel = fields.get("channel") or fields.get("channel_id")
        conversation = ":".join(filter(None, (channel, fields.get("thread_ts"))))
        match method:
            case "chat.postMessage":
                self.accept(conversation, _read(fields), channel)
            case "chat.postEphemeral":
                self.notices[fields["user"][1:]].append(fields["text"])
            case "assistant.threads.setStatus":
                self.typing[conversation] += 1
            case "files.getUploadURLExternal":
                return 200, {
                    "ok": True,
                    "file_id": (its := f"F{number()}"),
                    "upload_url": f"{self.url}/upload/{its}",
                }
            case "files.completeUploadExternal":
                [file] = json.loads(fields["files"])
                self.accept(
                    conversation, Sent(file=Attached(self._uploads[file["id"]], "", file["title"])), channel
                )
            case "apps.connections.open":
                return 200, {"ok": True, "url": self._socket_url()}
        return 200, {"ok": True, "user": "shop", "team": "Acme"}

    def _socket_url(self):
        if not self._socket_server:
            self._socket_server = serve(
                self._serve_socket, "127.0.0.1", 0, compression=None, close_timeout=0.1
            )
            threading.Thread(target=self._socket_server.serve_forever, daemon=True).start()
        return f"ws://127.0.0.1:{self._socket_server.socket.getsockname()[1]}/link/?ticket=1"

    def _serve_socket(self, socket):
        self.sockets.append(socket)
        with suppress(ConnectionClosed):
            socket.send(json.dumps({"type": "hello"}))
            for frame in socket:
                self.acknowledged.append(json.loads(frame)["envelope_id"])
        self.sockets.remove(socket)


def _read(fields):
    blocks = json.loads(fields.get("blocks", "[]"))
    for block in Block.parse_all(blocks):
        block.to_dict()
    assert not blocks or blocks[0]["text"] == {"type": "mrkdwn", "text": fields["text"], "verbatim": True}
    buttons = {each["text"]["text"]: each["value"] for block in blocks for each in block.get("elements", ())}
    return Sent(read_mrkdwn(fields["text"]), fields["text"], buttons)

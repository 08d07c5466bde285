"""Slack's export, which has a folder for each channel and in it a file for each day. Also its API's messages."""

import re
from collections import Counter
from pathlib import PurePosixPath
from typing import Any

from turnlane.core.jsonio import Json
from turnlane.transcripts.exports.posts import Post, is_said, objects_in, texts_in
from turnlane.transcripts.fields import id_text
from turnlane.transcripts.names import ReadOptions

_DAY = re.compile(r"\d{4}-\d\d-\d\d\.json")
_TIME = re.compile(r"\d{1,12}\.\d{1,9}")
_MEMBERS = ("users.json", "org_users.json")
_SAID = ("", "bot_message", "thread_broadcast", "reply_broadcast", "file_share", "me_message")
_NOTICES = (
    "channel_",
    "group_",
    "bot_",
    "message_",
    "pinned_",
    "unpinned_",
    "reminder_",
    "huddle_",
    "joiner_",
    "tombstone",
    "sh_room_",
    "assistant_app_thread",
    "app_conversation_",
    "tabbed_canvas_",
)
_MARKUP = re.compile(r"<([^<>|]+)(?:\|([^<>]*))?>")


def files_to_read(paths: list[str]) -> list[str]:
    """The files to read of an archive: the members and then the days. Empty if the archive is not Slack's."""
    names = {path: PurePosixPath(path).name for path in sorted(paths)}
    days = [path for path, name in names.items() if _DAY.fullmatch(name)]
    is_export = days and {"channels.json", "dms.json", *_MEMBERS} & set(names.values())
    return [*(path for path, name in names.items() if name in _MEMBERS), *days] if is_export else []


def is_post(record: Any) -> bool:
    return (
        isinstance(record, dict)
        and record.get("type") == "message"
        and isinstance(ts := record.get("ts"), str)
        and bool(_TIME.fullmatch(ts))
        and "role" not in record
    )


class Workspace:
    def __init__(self, options: ReadOptions, notes: Counter[str]) -> None:
        self._options, self._notes = options, notes
        self._names: dict[str, list[str]] = {}
        self._bots: set[str] = set()

    def posts(self, record: Any, path: str) -> list[Post] | None:
        """The posts in a record, or None if the record is not Slack's."""
        if PurePosixPath(path).name in _MEMBERS and isinstance(record, dict) and "profile" in record:
            self._names[member := id_text(record.get("id"))] = _names_in(record, record["profile"])
            self._bots.update([member] if record.get("is_bot") else ())
            return []
        listed = record.get("messages") if isinstance(record, dict) else None
        records = listed if isinstance(listed, list) and listed else [record]
        if not all(map(is_post, records)):
            return None
        return [post for each in records if (post := self._post(each, PurePosixPath(path).parent.name))]

    def _post(self, record: Json, folder: str) -> Post | None:
        subtype = str(record.get("subtype") or "")
        is_notice = subtype.startswith(_NOTICES) or not record.get("text")
        if subtype not in _SAID and not is_said(subtype, is_notice, self._options, self._notes):
            return None
        author = id_text(record.get("user") or record.get("bot_id") or record.get("username"))
        names = _names_in(record, record.get("user_profile"), record.get("bot_profile")) + self._names.get(
            author, []
        )
        is_bot = (
            bool(record.get("bot_id")) or subtype == "bot_message" or author in (*self._bots, "USLACKBOT")
        )
        # Beside an app's blocks, `text` is only what a notification shows. A person's `rich_text` repeats it.
        blocks = [each for each in objects_in(record.get("blocks")) if each.get("type") != "rich_text"]
        texts = texts_in(blocks, "text") or texts_in({"text": record.get("text")}, "text")
        texts = texts or ["".join(texts_in(record.get("blocks"), "text"))]
        for card in objects_in(record.get("attachments")):
            if "from_url" in card and not card.get("is_share"):
                self._notes["previews of links were left out"] += 1
            else:
                texts += texts_in(card, "pretext", "title", "text", "value")
        return Post(
            channel=folder or id_text(record.get("channel")),
            id=record["ts"],
            time=float(record["ts"]),
            author=author,
            names=names,
            is_bot=is_bot,
            thread=id_text(record.get("thread_ts")),
            answers="",
            text=self._plain("\n".join(filter(None, texts))),
            files=[{"name": each.get("name")} for each in objects_in(record.get("files"))],
        )

    def _plain(self, text: str) -> str:
        def shown(markup: re.Match[str]) -> str:
            target, label = markup.groups()
            if target[0] in "@#!":
                name = label or next(iter(self._names.get(target[1:], ())), target[1:])
                return ("#" if target[0] == "#" else "@") + name.removeprefix("@")
            return f"{label} ({target})" if label and not target.endswith(label) else label or target

        return _MARKUP.sub(shown, text).replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def _names_in(*holders: Any) -> list[str]:
    keys = ("name", "username", "display_name", "real_name")
    return [name for each in objects_in(list(holders)) for key in keys if (name := id_text(each.get(key)))]

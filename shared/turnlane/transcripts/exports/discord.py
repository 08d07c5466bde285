"""A Discord channel as DiscordChatExporter saves it in JSON, and the messages of Discord's own API."""

from collections import Counter
from typing import Any

from turnlane.core.jsonio import Json
from turnlane.transcripts.exports.posts import Post, is_said, objects_in, texts_in
from turnlane.transcripts.fields import id_text
from turnlane.transcripts.names import ReadOptions
from turnlane.transcripts.problems import BadRecord

# The types of message that somebody has written, by name or by number. Every other number is a notice's.
_SAID = ("Default", "Reply", "ChatInputCommand", "ContextMenuCommand", "0", "19", "20", "23")
_NOTICES = ("Recipient", "Call", "Channel", "Guild", "Thread", "UserPremium", "AutoModeration", "PollResult")


def is_channel(record: Any) -> bool:
    match record:
        case {"guild": dict(), "channel": {"id": _}, "messages": list()}:
            return True
    return False


def posts(record: Any, options: ReadOptions, notes: Counter[str]) -> list[Post] | None:
    """The posts in a record, or None if the record is not Discord's."""
    if is_channel(record):
        channel, records = record["channel"]["id"], record["messages"]
    else:
        match record:
            case {"channel_id": channel, "author": {"id": _, "username": _}, "type": int(), "content": _}:
                records = [record]
            case _:
                return None
    return [post for each in records if (post := _post(each, id_text(channel), options, notes))]


def _post(record: Any, channel: str, options: ReadOptions, notes: Counter[str]) -> Post | None:
    match record:
        case {"id": own, "author": dict(author), "content": str(text)} if id_text(own).isdecimal():
            pass
        case _:
            raise BadRecord("it has a message without a Discord id, an author or content")
    kind = str(record.get("type", "Default"))
    if kind not in _SAID and not is_said(kind, kind.isdecimal() or kind.startswith(_NOTICES), options, notes):
        return None
    is_bot, embeds = bool(author.get("isBot") or author.get("bot")), objects_in(record.get("embeds"))
    if embeds and not is_bot:
        notes["previews of links were left out"] += len(embeds)
    cards = texts_in(embeds, "title", "description", "name", "value", "text") if is_bot else []
    files = objects_in(record.get("attachments")) + objects_in(
        record.get("stickers") or record.get("sticker_items")
    )
    return Post(
        channel=channel,
        id=id_text(own),
        # An id begins with its time, and then counts.
        time=int(id_text(own)[:20]) // 2**12,
        author=id_text(author.get("id")),
        names=[
            name
            for key in ("name", "username", "nickname", "global_name")
            if (name := id_text(author.get(key)))
        ],
        is_bot=is_bot,
        thread="",
        answers=_answered(record),
        text="\n".join(filter(None, (text, *cards))),
        # Their addresses expire, so no model could fetch them.
        files=[{"name": each.get("fileName") or each.get("filename")} for each in files],
    )


def _answered(record: Json) -> str:
    match record:
        case {"reference": {"messageId": answered}} | {"message_reference": {"message_id": answered}}:
            return id_text(answered)
    return ""

"""From a part that names a file back to one that holds its data: for an engine, or for an export."""

import base64
from collections.abc import Callable, Iterable

from turnlane.core import jsonio
from turnlane.core.errors import NotFound
from turnlane.core.ids import Owner
from turnlane.core.jsonio import Json
from turnlane.core.messages import Message
from turnlane.features.files.stored import read_file
from turnlane.features.files.types import named_file
from turnlane.queue.backend import Backend

# The types of image that model servers take.
IMAGES = ("image/jpeg", "image/png", "image/gif", "image/webp")
_MAX_TEXT_BYTES = 100_000
_OUR_FIELDS = ("file_id", "media_type", "size", "sent_as")

# From a file's id to its data as base64. None if it is not to be shown.
Reader = Callable[[str], str | None]
Form = Callable[[Json, Json, Reader], Json | None]


def reader(backend: Backend, owner: Owner) -> Reader:
    def read(file_id: str) -> str | None:
        try:
            return base64.b64encode(read_file(backend, owner, file_id).data).decode()
        except NotFound:
            return None

    return read


def with_files(messages: Iterable[Message], form: Form, read: Reader) -> list[Message]:
    """Rewrite each part that names a file in the given form. A message that names no file stays the same object."""

    def changed(message: Message) -> Message:
        content = message.get("content")
        if not isinstance(content, list) or not any(map(named_file, content)):
            return message
        parts = (form(part, file, read) if (file := named_file(part)) else part for part in content)
        kept = [part for part in parts if part]
        # Servers of text-only models often refuse a list.
        is_text = all(part.keys() == {"type", "text"} and isinstance(part["text"], str) for part in kept)
        return message | {"content": "\n".join(part["text"] for part in kept) if is_text else kept}

    return list(map(changed, messages))


def for_engine(messages: Iterable[Message], read: Reader) -> list[Message]:
    return [
        with_files([message], _of_reply if message.get("role") == "assistant" else _of_input, read)[0]
        for message in messages
    ]


def _of_reply(part: Json, file: Json, read: Reader) -> Json | None:
    """Describe a reply's file in words, because model servers refuse an assistant's message that has an image or a
    file.
    """
    if file.get("sent_as"):
        return _of_input(part, file, read)
    return _text(f"[Sent with this reply: the {_named(file)}.]")


def _of_input(part: Json, file: Json, read: Reader) -> Json | None:
    """The part that a model is given for a user's file.

    Data that a client sent inline has that form again. Any other file gets a form that models accept.
    """
    if file.get("transcribed"):
        return None
    media_type = str(file.get("media_type"))
    is_text = media_type.startswith("text/") or media_type == "application/json"
    kind = file.get("sent_as") or (
        "image_url" if media_type in IMAGES else "file" if media_type == "application/pdf" else None
    )
    named = _named(file)
    if not (kind or is_text) or (data := read(file["file_id"])) is None:
        return _text(f"[The user sent the {named}. Its content is not available to you.]")
    if kind:
        return _inline(part, kind, file, data)
    content = base64.b64decode(data)
    text = jsonio.clean_text(content[:_MAX_TEXT_BYTES].decode(errors="replace"))
    return _text(
        f"[The user sent the {named}. It {'begins' if content[_MAX_TEXT_BYTES:] else 'says'}:]\n{text}"
    )


def for_page(part: Json, file: Json, read: Reader) -> Json:
    """Put an image's data inline for a chat page. Other files are left as they are."""
    data = (
        read(file["file_id"])
        if file.get("sent_as") == "image_url" or file.get("media_type") in IMAGES
        else None
    )
    return part if data is None else _inline(part, "image_url", file, data)


def for_export(part: Json, file: Json, read: Reader) -> Json:
    """Put a file's data inline, in a form that an import stores as the same part again."""
    if (data := read(file["file_id"])) is None:
        return part
    if file.get("sent_as") and not file.get("transcribed"):
        return _inline(part, file["sent_as"], file, data)
    whole = _inline(part, "file", file, data)
    return whole | {"file": whole["file"] | {"sent_as": file.get("sent_as")}}


def _inline(part: Json, kind: object, file: Json, data: str) -> Json:
    rest = {name: value for name, value in part.items() if name not in ("file", "pending")}
    given = {name: value for name, value in file.items() if name not in _OUR_FIELDS}
    media_type = str(file.get("media_type"))
    url = f"data:{media_type};base64,{data}"
    if kind == "file":
        return rest | {"file": given | {"file_data": url}}
    given.pop("filename", None)
    if kind == "input_audio":
        return rest | {"type": kind, kind: given | {"data": data, "format": media_type.partition("/")[2]}}
    return rest | {"type": "image_url", "image_url": given | {"url": url}}


def _named(file: Json) -> str:
    media_type = str(file.get("media_type"))
    what = "voice note" if media_type.startswith("audio/") else "file"
    return f"{what} {jsonio.dumps(file.get('filename', 'file'))} ({media_type}, {file['file_id']})"


def _text(text: str) -> Json:
    return {"type": "text", "text": text}

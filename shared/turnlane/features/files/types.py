"""A file as clients see it, and the content parts that name or hold one."""

import base64
import hashlib
import re
from typing import Any, Literal

from pydantic import Field

from turnlane.core.errors import InvalidRequest
from turnlane.core.jsonio import Json, clean_text
from turnlane.core.sent import Sent

# An id in any other form is a model provider's own, and is passed on to it.
FILE_ID = r"file_[0-9a-f]{40}"
MAX_ATTACHED_BYTES = 20 * 2**20
_MEDIA_TYPE = re.compile(r"[\w.+-]{1,60}/[\w.+-]{1,120}", re.ASCII)


class File(Sent):
    id: str = Field(description="Made from the content, so equal files of a scope are one.")
    object: Literal["file"] = "file"
    filename: str
    media_type: str
    size: int = Field(description="In bytes.")

    @property
    def part(self) -> Json:
        """The content part that names it in a message."""
        return {"type": "file", "file": {"file_id": self.id}}


def file_id(data: bytes) -> str:
    return f"file_{hashlib.sha256(data).hexdigest()[:40]}"


def named_file(part: Any) -> Json | None:
    """The `file` of a part that names a stored file."""
    match part:
        case {"type": "file", "file": {"file_id": str(its_id)} as file} if re.fullmatch(FILE_ID, its_id):
            return dict(file)
    return None


def file_id_of(part: Any) -> str | None:
    """The id of a part's file, which is the same whether the part names the file or holds its data."""
    match part:
        case {"image_url": {"url": str(url)}} | {"file": {"file_data": str(url)}} if url.startswith("data:"):
            encoded = url.partition(",")[2]
        case {"input_audio": {"data": str(encoded)}}:
            pass
        case _:
            return (named_file(part) or {}).get("file_id")
    try:
        return file_id(base64.b64decode(encoded))
    except ValueError:
        return None


def by_content(message: Json) -> Json:
    """The message in a form that is equal whether its files are named or inline."""
    parts = message.get("content")
    return (
        message | {"content": [file_id_of(each) or each for each in parts]}
        if isinstance(parts, list)
        else message
    )


def plain_name(name: str) -> str:
    """A file's name without folders and control characters."""
    last = re.split(r"[/\\]", clean_text(name))[-1]
    return "".join(filter(str.isprintable, last)).strip()[-200:] or "file"


def plain_media_type(media_type: str) -> str:
    bare = media_type.partition(";")[0].strip().lower()
    return bare if _MEDIA_TYPE.fullmatch(bare) else "application/octet-stream"


def as_attachment(data: bytes, name: str, media_type: str) -> Json:
    """What `turn.attach` commits."""
    if (
        not isinstance(data, bytes | bytearray)
        or not isinstance(name, str)
        or not isinstance(media_type, str)
    ):
        raise TypeError(
            'attach takes bytes, a name and a media type, as in (pdf, "a.pdf", "application/pdf").'
        )
    if not 0 < len(data) <= MAX_ATTACHED_BYTES:
        message = f"An attachment must have 1 byte to {MAX_ATTACHED_BYTES // 2**20} MiB."
        raise InvalidRequest(message, code="file_too_large" if data else "invalid_request", param="data")
    about = File(
        id=file_id(data), filename=plain_name(name), media_type=plain_media_type(media_type), size=len(data)
    )
    return about.model_dump() | {"data": base64.b64encode(data).decode()}

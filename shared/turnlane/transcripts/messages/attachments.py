"""An image or a file in a message: kept if the export holds it in a form that a model takes, else counted."""

from collections import Counter
from typing import Any, Literal

from turnlane.core.jsonio import Json
from turnlane.transcripts.fields import key_of, leave_out, take, take_text
from turnlane.transcripts.names import fold

_URL_SAFE_BASE64 = str.maketrans("-_", "+/")
_NAME = "filename name title"


def attachment(
    type_name: str, rest: Json, notes: Counter[str]
) -> tuple[Literal["text", "media", "pointer"], Any]:
    """Read an attachment as text, as a part that a model takes, or as a mere pointer.

    It takes what it uses out of `rest`.
    """
    if type_name == "input_audio" and "data" in rest:
        return "media", {"type": type_name, type_name: _taken(rest, "data", "format")}
    if type_name in ("file", "input_file") and "file_data" in rest:
        return "media", {"type": "file", "file": _taken(rest, "file_data", "filename")}
    for holder in ("source", "file", "content", "data"):
        if isinstance(rest.get(holder), dict):
            for name, value in rest.pop(holder).items():
                rest[f"{holder}.{name}" if rest.get(name) not in (None, "", value) else name] = value
    media_type = str(take(rest, "mediatype mimetype contenttype") or "")
    if type_name in ("blob", "uri"):
        # OpenTelemetry's names for a part's bytes and its address.
        rest.update({"data": rest.pop("content", None), "url": rest.pop("uri", None)})
        type_name = str(rest.pop("modality", ""))
    names = "extractedcontent text content" + (" data" if rest.get("type") == "text" else "")
    if (key := key_of(rest, names)) and isinstance(rest[key], str):
        text, name = rest.pop(key), take_text(rest, _NAME)
        return "text", f"{name}:\n{text}" if name else text
    if media_type.startswith("image/") or "image" in fold(type_name):
        url, data = take_text(rest, "url imageurl fileuri"), take_text(rest, "data base64 bytes")
        media_type = media_type or f"image/{take(rest, 'format') or 'png'}"
        if data:
            leave_out({"url": url}, notes)
            url = f"data:{media_type};base64,{data.translate(_URL_SAFE_BASE64)}"
        if url.startswith(("data:", "http://", "https://")):
            rest.pop("type", None)
            return "media", {"type": "image_url", "image_url": {"url": url, **_taken(rest, "detail")}}
    notes["attachments that the file only points to, or that are not text or images, were left out"] += 1
    rest.clear()
    return "pointer", None


def _taken(rest: Json, *names: str) -> Json:
    return {name: rest.pop(name) for name in names if isinstance(rest.get(name), str)}

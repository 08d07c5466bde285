"""Uploading and reading files."""

from typing import Any
from urllib.parse import quote

from flask import Response, request
from pydantic import Field
from werkzeug.exceptions import RequestEntityTooLarge

from turnlane.api.audit import CHATTING, audited_read, not_audited
from turnlane.api.caller import caller
from turnlane.api.inputs import Routes
from turnlane.api.requests import Query
from turnlane.api.responses import json_response
from turnlane.api.state import state
from turnlane.core.errors import InvalidRequest, TooLarge
from turnlane.features.files import stored
from turnlane.features.files.forms import IMAGES
from turnlane.features.files.types import File, plain_name

routes = Routes("files", __name__, url_prefix="/v1")

# These types are served as they are, since a browser can run none of them. Any other, such as HTML, SVG or PDF, is
# served as plain bytes.
_HARMLESS = (*IMAGES, "audio/ogg", "audio/mpeg", "audio/mp4", "audio/wav", "audio/webm", "video/mp4")
_NEVER_RUN = {
    "X-Content-Type-Options": "nosniff",
    "Content-Security-Policy": "default-src 'none'; sandbox",
    "Cache-Control": "no-store",
}
_FORM_OVERHEAD_BYTES = 64 * 1024
_UPLOADED: Any = {413: {"description": "The file is larger than TURNLANE_MAX_FILE_MB."}}


class Upload(Query):
    filename: str | None = Field(default=None, max_length=1000)


@routes.post("/files")
@routes.query(Upload)
@routes.returns(File, 201)
@routes.doc(responses=_UPLOADED)
@not_audited(CHATTING)
def upload_file(query: Upload) -> Response:
    """Upload a file: as the body, with its Content-Type, or as the field `file` of a multipart form."""
    backend = state().backend
    limit = backend.settings.max_file_bytes
    request.max_content_length = limit + _FORM_OVERHEAD_BYTES
    try:
        data, name, media_type = _read_upload()
        if len(data) > limit:
            raise RequestEntityTooLarge
    except RequestEntityTooLarge:
        message = f"A file can have up to {backend.settings.max_file_mb:g} MB."
        raise TooLarge(message, code="file_too_large") from None
    if not data:
        raise InvalidRequest("The file is empty. Send it as the body, or as the field `file` of a form.")
    file = stored.upload(backend, caller().owner, data, query.filename or name, media_type)
    return json_response(file.model_dump(), 201)


@routes.get("/files/<file_id>")
@routes.sends("*/*")
@audited_read("file.read")
def get_file(file_id: str) -> Response:
    """Read a file's content."""
    file, data = stored.read_file(state().backend, caller().owner, file_id)
    disposition = {
        "Content-Disposition": f"attachment; filename*=UTF-8''{quote(plain_name(file.filename), safe='')}"
    }
    media_type = file.media_type if file.media_type in _HARMLESS else "application/octet-stream"
    return Response(data, content_type=media_type, headers=_NEVER_RUN | disposition)


def _read_upload() -> tuple[bytes, str, str]:
    if request.mimetype != "multipart/form-data":
        return request.get_data(), "", request.mimetype
    given = request.files.get("file")
    return (given.read(), given.filename or "", given.mimetype) if given is not None else (b"", "", "")

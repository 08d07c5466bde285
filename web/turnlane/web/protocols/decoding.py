"""What the chat protocols' requests have in common."""

import json
from collections.abc import Sequence
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from turnlane.core import jsonio
from turnlane.core.errors import InvalidRequest
from turnlane.core.jsonio import Json

# The most user messages that a request may end with. There are several only if earlier ones got no reply.
MAX_NEW_MESSAGES = 20
MAX_TOOLS = 128

ToolName = Annotated[str, Field(pattern=r"^[a-zA-Z0-9_.-]{1,128}$")]


class Lenient(BaseModel):
    """Clients and their frameworks add fields of their own."""

    model_config = ConfigDict(strict=True, extra="ignore")


def end_of_replies(roles: Sequence[str]) -> int:
    """Where the user's messages at the end of a conversation begin."""
    start = len(roles)
    while start and roles[start - 1] == "user":
        start -= 1
    return max(start, len(roles) - MAX_NEW_MESSAGES)


def as_text(value: object) -> str:
    return value if isinstance(value, str) else jsonio.dumps(value)


def as_value(text: str) -> object:
    """A JSON object or list as such, and any other text as it is."""
    try:
        value = jsonio.clean(json.loads(text))
    except (ValueError, RecursionError):
        return text
    return value if isinstance(value, dict | list) else text


def function_tool(name: str, description: str | None, parameters: Json | None) -> Json:
    schema = parameters or {"type": "object", "properties": {}}
    return {
        "type": "function",
        "function": {"name": name, "description": description or "", "parameters": schema},
    }


def file_part(media_type: str, url: str, filename: str | None, param: str) -> Json:
    if media_type.startswith("image"):
        return {"type": "image_url", "image_url": {"url": url}}
    if not url.startswith("data:"):
        raise InvalidRequest(f"{param} has a file that is no image, and so must be a data URL.", param=param)
    return {"type": "file", "file": {"file_data": url, "filename": filename or "file"}}

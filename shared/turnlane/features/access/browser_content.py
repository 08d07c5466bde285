"""What a browser may say. Anyone who can open the page holds a token, so the limits are far below an API key's."""

import re

from turnlane.core import jsonio
from turnlane.core.errors import Forbidden, InvalidRequest
from turnlane.core.jsonio import Json
from turnlane.core.messages import Message
from turnlane.features.access.browser_tokens import BrowserToken

MAX_TEXT_CHARACTERS = 32_000
MAX_IMAGES = 4
MAX_IMAGE_BYTES = 5 * 2**20

# With any other URL, a visitor could have the model's server fetch an address of their choice.
_IMAGE = re.compile(r"data:image/(png|jpeg|gif|webp);base64,[A-Za-z0-9+/]+={0,2}")


def user_message(token: BrowserToken, content: object, param: str) -> Message:
    """Check what a browser has sent, and make a user's message that has only that text and those images."""
    if not content or not isinstance(content, str | list):
        raise InvalidRequest('Send the user\'s text, as {"input": "Hello"}.', param=param)
    parts = [_part(token, part, param) for part in content] if isinstance(content, list) else []
    length = sum(len(part["text"]) + 1 for part in parts if "text" in part) - 1 if parts else len(content)
    if length > MAX_TEXT_CHARACTERS:
        raise too_long(param)
    if sum("image_url" in part for part in parts) > MAX_IMAGES:
        raise InvalidRequest(f"A message can have up to {MAX_IMAGES} images.", param=param)
    return {"role": "user", "content": parts or content}


def too_long(param: str) -> InvalidRequest:
    return InvalidRequest(f"{param} is longer than {MAX_TEXT_CHARACTERS:,} characters.", param=param)


def _part(token: BrowserToken, part: object, param: str) -> Json:
    match part:
        case {"type": "text", "text": str(text)}:
            return {"type": "text", "text": text}
        case _ if not token.allow_images:
            message = 'This browser token can send only text. Mint it with "allow_images": true for images.'
            raise Forbidden(message, code="images_not_allowed", param=param)
        case {"type": "image_url", "image_url": {"url": str(url)}} if _IMAGE.fullmatch(url):
            if len(url.partition(",")[2].rstrip("=")) * 3 // 4 > MAX_IMAGE_BYTES:
                raise InvalidRequest(f"An image is larger than {MAX_IMAGE_BYTES // 2**20} MiB.", param=param)
            return {"type": "image_url", "image_url": {"url": url}}
    message = "A browser can send text, and PNG, JPEG, GIF or WebP images as base64 data URLs."
    raise InvalidRequest(message, param=param)


def check_client_tools(token: BrowserToken, tools: list[Json]) -> None:
    if tools and not token.show_tools:
        message = 'This browser token cannot offer tools. Mint it with "show_tools": true.'
        raise Forbidden(message, code="tools_not_allowed", param="tools")
    if len(jsonio.dumps(tools)) > MAX_TEXT_CHARACTERS:
        raise too_long("tools")

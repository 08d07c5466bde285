"""What can start a turn other than a message, and how a history holds it."""

from typing import Literal

from turnlane.core.messages import Message

Trigger = Literal["message", "event", "schedule", "approval", "task"]

MAX_EVENT_CHARACTERS = 32_000


def event_message(text: str) -> Message:
    """An event is stored as a system message, because no release shows system messages to a browser."""
    return {"role": "system", "name": "event", "content": text}


def is_event(message: Message) -> bool:
    return message.get("name") == "event" and message.get("role") == "system"

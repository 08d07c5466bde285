"""What can start a turn other than a message, and how a history holds it."""

from typing import Literal

from turnlane.core.messages import Message

Trigger = Literal["message", "event", "schedule", "approval", "task"]

MAX_EVENT_CHARACTERS = 32_000


def event_message(text: str) -> Message:
    """Make the stored form of an event. It is a system message, because those are never shown to a browser."""
    return {"role": "system", "name": "event", "content": text}


def is_event(message: Message) -> bool:
    return message.get("name") == "event" and message.get("role") == "system"

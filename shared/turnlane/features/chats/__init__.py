"""Chats of front ends that resend the whole conversation: what is new in a request, and what a page shows."""

from turnlane.features.chats.asking import Ask, ask
from turnlane.features.chats.known import Said
from turnlane.features.chats.reading import (
    Entry,
    client_tools_of,
    note_missed,
    note_seen,
    read_chat,
    reply_id,
    turn_to_resume,
)

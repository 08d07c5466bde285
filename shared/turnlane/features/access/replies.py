"""What a key with a limited role may append."""

import sqlalchemy as sa

from turnlane.core.ids import SessionKey
from turnlane.core.messages import Message
from turnlane.core.roles import Role
from turnlane.queue.backend import Backend
from turnlane.queue.sessions import has_key
from turnlane.queue.tables import sessions, turns


def check_reply(
    backend: Backend, role: Role, key: SessionKey, messages: list[Message], callback_url: str | None
) -> None:
    """Refuse an append without a full key, unless it is a person's reply that goes where the session's replies go."""
    if role is Role.FULL:
        return
    for index, message in enumerate(messages):
        # Anything else could instruct the agent, speak for the customer, or leave a tool call to be run.
        if message != {"role": "assistant", "content": str(message.get("content"))}:
            role.require(Role.FULL, "Appending anything but an assistant's text", f"messages[{index}]")
    # The tenant's signature would go, with the reply, to an address that its application never chose.
    if callback_url is not None and not _is_known_url(backend, key, callback_url):
        role.require(
            Role.FULL, "A callback_url that no agent has and this session never used", "callback_url"
        )


def _is_known_url(backend: Backend, key: SessionKey, url: str) -> bool:
    if any(agent.callback_url == url for agent in backend.config.agents_of(key.tenant).values()):
        return True
    used = sa.select(turns.c.seq).join(sessions).where(has_key(key), turns.c.reply_to == url)
    with backend.db.connect() as db:
        return db.scalar(used.limit(1)) is not None

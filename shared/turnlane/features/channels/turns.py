"""The turn for what a person has written or chosen on a channel."""

import sqlalchemy as sa

from turnlane.core import jsonio
from turnlane.core.ids import SessionKey
from turnlane.core.jsonio import Json
from turnlane.core.messages import Message
from turnlane.db.pool import call
from turnlane.features.channels.configured import OpenChannel
from turnlane.features.channels.events import FromPerson
from turnlane.queue.backend import Backend
from turnlane.queue.submit import NewTurn


def channel_turn(
    channel: OpenChannel, key: SessionKey, event: FromPerson, message_id: str | None, message: Message
) -> NewTurn:
    settings = channel.adapter.settings
    origin = {
        "name": channel.name,
        "kind": settings.kind,
        "agent": settings.agent,
        "person": event.person,
        "person_name": event.person_name,
        "is_group": event.group is not None,
        "message_id": message_id,
    }
    return NewTurn(
        session=key,
        input=[jsonio.clean(message)],
        on_busy=settings.on_busy,
        merge_wait=settings.merge_wait_seconds,
        reply_to=channel.address(event.conversation),
        metadata=jsonio.clean({"channel": origin}),
        options={"relayed": True},
    )


def admit(
    backend: Backend,
    db: sa.Connection,
    channel: OpenChannel,
    new: NewTurn,
    message_id: str,
    overheard: bool = False,
) -> Json | None:
    """Lock the turn's conversation, and choose its agent. Returns what `admit_message` does."""
    settings, key = channel.adapter.settings, new.session
    found: Json | None = call(
        db,
        "admit_message",
        tenant=key.tenant,
        scope=key.scope,
        session_id=key.id,
        address=new.reply_to,
        message_id=message_id,
        overheard=overheard,
        per_hour=settings.pause_after_per_hour,
    )
    if found is None:
        return None
    # A handoff stands until the channel is given another agent, or its own is gone.
    is_changed = found["channel_agent"] not in (None, settings.agent)
    if is_changed or found["agent"] not in backend.config.agents_of(key.tenant):
        new.agent, new.handoff = settings.agent, True
    return found

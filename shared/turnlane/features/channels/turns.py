"""The turn for what a person has written or chosen on a channel."""

from turnlane.core import jsonio
from turnlane.core.ids import SessionKey
from turnlane.core.messages import Message
from turnlane.features.channels.configured import OpenChannel
from turnlane.features.channels.events import FromPerson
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

import sqlalchemy as sa

from turnlane.features.callbacks.tables import deliveries
from turnlane.features.channels.downloading import Downloader
from turnlane.features.channels.health import forget_old_events
from turnlane.features.channels.polling import keep_polling
from turnlane.features.channels.sending import ChannelSender
from turnlane.features.channels.showing_typing import Typist
from turnlane.features.channels.tables import channel_parts
from turnlane.features.description import Exported, Feature, JobKind, Periodic


def _parts_of(session_pk: sa.ColumnElement[int]) -> sa.ColumnElement[bool]:
    return channel_parts.c.delivery_id.in_(
        sa.select(deliveries.c.id).where(deliveries.c.session_pk == session_pk)
    )


feature = Feature(
    routes=["routes"],
    carriers={"channel": lambda backend: ChannelSender(backend).send},
    jobs=[
        JobKind(
            "download", lambda backend: Downloader(backend).download, details="part_to_prepare", threads=32
        ),
        JobKind("typing", lambda backend: Typist(backend).show, details="typing_to_show", threads=16),
    ],
    periodic=[
        Periodic("poll_channels", keep_polling, seconds=1),
        Periodic("forget_old_channel_events", forget_old_events, seconds=60),
    ],
    hooks={
        "turn_accepted": "IF t.options -> 'relayed' IS NOT NULL THEN PERFORM begin_typing(s.pk); END IF;",
        "delivery_resent": "PERFORM reopen_parts(p_id);",
    },
    exported=[Exported(channel_parts, of_session=_parts_of)],
)

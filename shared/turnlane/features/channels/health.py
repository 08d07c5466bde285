"""Whether each channel receives and sends."""

import time
from datetime import timedelta
from typing import Any, Literal

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert

from turnlane.config.channels import Channel
from turnlane.core.jsonio import Json
from turnlane.core.pages import PageRequest, as_list
from turnlane.db.columns import NOW
from turnlane.db.rows import delete_older
from turnlane.features.callbacks.tables import deliveries
from turnlane.features.channels.configured import OpenChannel
from turnlane.features.channels.tables import channel_events, channel_paces, channel_states
from turnlane.features.channels.types import ChannelHealth
from turnlane.queue.backend import Backend

_NOTE_SECONDS = 5
_MAX_COUNT = 1000
# Longer than any platform sends an event again, and than WhatsApp's adapter accepts one.
_EVENT_LIFETIME = timedelta(days=9)


class Health:
    def __init__(self, backend: Backend) -> None:
        self._db = backend.db
        self._noted: dict[tuple[str, str], dict[tuple[str | None, bool], float]] = {}

    def note(
        self,
        channel: OpenChannel,
        direction: Literal["receive", "send"],
        problem: str | None = None,
        worked: bool = True,
    ) -> None:
        """Record that receiving or sending has worked, or what its problem is.

        The same news is written once in a few seconds, or every message would wait for this one row.
        """
        news, now = (problem, worked), time.monotonic()
        noted = self._noted.setdefault((channel.name, direction), {})
        if now < noted.get(news, 0):
            return
        self._noted[channel.name, direction] = {
            **{old: until for old, until in noted.items() if old[0] == problem},
            news: now + _NOTE_SECONDS,
        }
        values: Json = {f"{direction}_problem": problem and channel.without_secrets(problem)}
        if worked and problem is None:
            values["sent_at" if direction == "send" else "received_at"] = NOW
        row = insert(channel_states).values(
            tenant=channel.adapter.settings.tenant, name=channel.name, **values
        )
        with self._db.connect() as db:
            db.execute(row.on_conflict_do_update(index_elements=["tenant", "name"], set_=values))


def list_channels(backend: Backend, tenant: str, page: PageRequest) -> Json:
    channels, descending = backend.config.channels, page.order == "desc"
    names = sorted((name for name in channels if channels[name].tenant == tenant), reverse=descending)
    if after := page.after:
        names = [name for name in names if (name < after if descending else name > after)]
    query = sa.select(channel_states, (channel_states.c.poll_until > NOW).label("is_polled"))
    with backend.db.connect() as db:
        states = {row.name: row._asdict() for row in db.execute(query.filter_by(tenant=tenant))}
        shown = [
            _health(name, channels[name], states.get(name, {}), _count_undelivered(db, tenant, name))
            for name in names[: page.limit]
        ]
    has_more = len(names) > page.limit
    return as_list(shown, has_more, shown[-1]["id"] if has_more else None)


def _health(name: str, settings: Channel, state: dict[str, Any], counts: dict[str, int]) -> Json:
    problems = [state[key] for key in ("receive_problem", "send_problem") if state.get(key)]
    if settings.poll and not state.get("is_polled"):
        problems.insert(0, "No worker is polling for its messages. Start one.")
    times = {key: state.get(key) for key in ("received_at", "sent_at")}
    status = "failing" if problems else "ok" if any(times.values()) else "unused"
    about = {"id": name, "kind": settings.kind, "agent": settings.agent, "poll": settings.poll}
    health = ChannelHealth.model_validate(
        {**about, "status": status, "problems": problems, **times, **counts}
    )
    return health.model_dump(mode="json")


def _count_undelivered(db: sa.Connection, tenant: str, name: str) -> dict[str, int]:
    its = sa.select(deliveries.c.pk).where(
        deliveries.c.tenant == tenant,
        # The scopes of a channel begin with its name and ":", which ";" follows.
        deliveries.c.scope > f"{name}:",
        deliveries.c.scope < f"{name};",
        sa.text("status <> 'delivered'"),
        deliveries.c.url.startswith(f"channel://{name}/", autoescape=True),
    )
    return {
        status: db.execute(
            sa.select(sa.func.count()).select_from(its.filter_by(status=status).limit(_MAX_COUNT).subquery())
        ).scalar_one()
        for status in ("pending", "failed", "unknown")
    }


def forget_old_events(backend: Backend) -> bool:
    has_more_paces = delete_older(backend.db, channel_paces.c.next_at, timedelta(minutes=1))
    return delete_older(backend.db, channel_events.c.created_at, _EVENT_LIFETIME) or has_more_paces

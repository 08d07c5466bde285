"""Lists, as the API asks for them and gives them."""

from dataclasses import dataclass
from typing import Literal

from turnlane.core.jsonio import Json

Order = Literal["asc", "desc"]


@dataclass(frozen=True)
class PageRequest:
    limit: int = 100
    after: str | None = None
    order: Order = "asc"


def as_list(data: list[Json], has_more: bool = False, cursor: str | None = None) -> Json:
    """Make one page of a list. Without a `cursor` it goes on from its last id, even if that item is deleted."""
    first_id, last_id = (data[0]["id"], data[-1]["id"]) if data else (None, None)
    return {
        "object": "list",
        "data": data,
        "first_id": first_id,
        "last_id": last_id,
        "has_more": has_more,
        "next_cursor": (cursor or last_id) if has_more else None,
    }

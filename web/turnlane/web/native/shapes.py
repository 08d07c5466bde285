"""What the native routes return, for the OpenAPI document."""

from functools import cache
from typing import Any, Literal

from pydantic import BaseModel, Field, create_model

from turnlane.core.jsonio import Json
from turnlane.core.turn import Problem


class Error(BaseModel):
    error: Problem


class Agent(BaseModel):
    id: str
    object: Literal["agent"]
    engine: str
    default: bool
    versions: list[str] = Field(description="Those that live workers serve: one, except during a deploy.")


@cache
def list_of(item: Any, name: str = "") -> type[BaseModel]:
    fields: Json = {
        "object": Literal["list"],
        "first_id": str | None,
        "last_id": str | None,
        "has_more": bool,
        "next_cursor": (
            str | None,
            Field(description="Send it as `after` for the next page. Null on the last."),
        ),
    }
    return create_model(f"{name or item.__name__}List", data=list[item], **fields)


class Deleted(BaseModel):
    id: str
    object: str
    deleted: bool


class ErasedScope(BaseModel):
    scope: str
    deleted: bool
    sessions: int


class Backlog(BaseModel):
    queued: int
    running: int
    ready_sessions: int
    replay_queued: int
    oldest_seconds: float | None


class Worker(BaseModel):
    id: str
    number: int = Field(description="A small number that it keeps for as long as it runs.")
    host: str
    pid: int
    agents: list[str]
    slots: int
    busy_slots: int
    draining: bool
    shards: list[int]
    started_at: str


class Status(BaseModel):
    """For an operator key, the installation. For any other, only the backlog of its scope, or of all the tenant's."""

    tenant: str
    operator: bool
    role: str = Field(description="The key's role: read, support or full.")
    backlog: Backlog
    shards: int | None = None
    workers: list[Worker] | None = None
    pending_deliveries: int | None = None


class Sample(BaseModel):
    at: str
    turns: int
    failed: int
    backlog: int
    mean_wait_seconds: float | None
    mean_seconds: float | None
    max_seconds: float | None


class Samples(BaseModel):
    seconds_per_sample: int
    data: list[Sample]

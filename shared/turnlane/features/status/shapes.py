"""What the routes for status return."""

from typing import Literal

from pydantic import BaseModel, Field


class Agent(BaseModel):
    id: str
    object: Literal["agent"]
    engine: str
    default: bool
    versions: list[str] = Field(description="Those that live workers serve: one, except during a deploy.")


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


class PeriodicTask(BaseModel):
    name: str
    succeeded_at: str | None = Field(description="When it last succeeded, on any worker.")
    failed_at: str | None
    error: str | None = Field(description="The kind of its last error. The worker's log has more.")


class Status(BaseModel):
    """For an operator key, the installation. For any other, only the backlog of its scope, or of all the tenant's."""

    tenant: str
    operator: bool
    role: str = Field(description="The key's role: read, support or full.")
    backlog: Backlog
    shards: int | None = None
    workers: list[Worker] | None = None
    pending_deliveries: int | None = None
    periodic_tasks: list[PeriodicTask] | None = None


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

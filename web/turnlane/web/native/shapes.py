"""What the native routes return, for the OpenAPI document."""

from typing import Literal

from pydantic import BaseModel

from turnlane.core.jsonio import Json
from turnlane.core.turn import MessageRow, Problem, Turn


class Error(BaseModel):
    error: Problem


class Session(BaseModel):
    id: str
    object: Literal["session"]
    tenant: str
    scope: str
    agent: str | None
    instructions: str | None
    state: Json
    metadata: Json
    paused: bool
    busy: bool
    turn_count: int
    expire_after_seconds: float | None
    expires_at: str | None
    forked_from: Json | None
    created_at: str
    updated_at: str


class Agent(BaseModel):
    id: str
    object: Literal["agent"]
    engine: str
    default: bool


class List(BaseModel):
    object: Literal["list"]
    first_id: str | None
    last_id: str | None
    has_more: bool


class TurnList(List):
    data: list[Turn]


class SessionList(List):
    data: list[Session]


class MessageList(List):
    data: list[MessageRow]


class AgentList(List):
    data: list[Agent]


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
    host: str
    pid: int
    agents: list[str]
    slots: int
    busy_slots: int
    draining: bool
    shards: list[int]
    started_at: str


class Status(BaseModel):
    """For an operator key, the installation. For any other, only the backlog of its tenant and scope."""

    tenant: str
    operator: bool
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

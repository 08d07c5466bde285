"""What the native routes return, for the OpenAPI document."""

from typing import Literal

from pydantic import BaseModel, Field

from turnlane.core.jsonio import Json


class Problem(BaseModel):
    message: str
    type: str
    param: str | None
    code: str


class Error(BaseModel):
    error: Problem


class Usage(BaseModel):
    input_tokens: int
    output_tokens: int
    total_tokens: int


class Turn(BaseModel):
    id: str
    object: Literal["turn"]
    tenant: str
    scope: str
    session_id: str
    seq: int
    kind: str = Field(description="reply, or append for messages stored with no engine call.")
    agent: str | None
    status: str = Field(description="queued or running, and finally completed, failed or cancelled.")
    input: list[Json]
    output: list[Json] | None
    output_text: str | None
    incomplete: str | None = Field(description="Why the reply stopped short: length or content_filter.")
    merged_into: str | None
    skipped: str | None
    error: Problem | None
    last_error: Problem | None = Field(description="Why the last attempt that was retried failed.")
    attempts: int
    worker: str | None
    fallback_agent: str | None
    usage: Usage | None
    metadata: Json
    root_id: str
    waiting_for: str | None = Field(
        description="While queued: earlier_turn, retry, merge, rate_limit, tenant_limit, no_worker or free_slot."
    )
    not_before: str | None
    created_at: str
    started_at: str | None
    finished_at: str | None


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


class MessageRow(BaseModel):
    id: str
    turn_id: str
    created_at: str
    message: Json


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

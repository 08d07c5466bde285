"""What the routes for replays accept and return."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, Field, model_validator

from turnlane.api.requests import AcrossScopes, CallbackUrl, Metadata, Page, Query
from turnlane.core.jsonio import Json
from turnlane.core.pages import Order
from turnlane.core.turn import Problem, Usage
from turnlane.core.validation import ClosedModel
from turnlane.features.transfers.shapes import Conversations, SessionSelection
from turnlane.transcripts.scenarios.format import MAX_REPEAT, Scenario

Concurrency = Annotated[int, Field(ge=1, le=10_000, description="Conversations at a time.")]
Budget = Annotated[int, Field(ge=1, le=2**53, description="No turn starts once this many tokens are used.")]


class ReplaySettings(ClosedModel):
    agent: str | None = None
    name: str | None = Field(default=None, max_length=256)
    mode: Literal["live", "recorded"] = "live"
    tools: Literal["recorded", "live"] = "recorded"
    skip_unanswered: bool = Field(
        default=False, description="A message with no recorded reply is only history, and not a turn."
    )
    concurrency: Concurrency = 32
    max_tokens: Budget | None = None
    callback_url: CallbackUrl | None = None
    judge: str | None = Field(default=None, min_length=1, description="An agent to judge each changed reply.")
    start: bool = Field(default=True, description="False leaves a draft, which can take more conversations.")


class SessionSample(SessionSelection):
    sample: int | None = Field(default=None, ge=1, le=2**31 - 1)


class WithScenarios(ClosedModel):
    scenarios: list[Scenario] = Field(default_factory=list, description="Scenarios to run instead.")
    repeat: int = Field(default=1, ge=1, le=MAX_REPEAT, description="How many times each scenario is run.")

    @model_validator(mode="after")
    def _has_few_enough_runs(self) -> Self:
        if self.repeat > 1 and not 0 < self.repeat * len(self.scenarios) <= MAX_REPEAT:
            raise ValueError(f"with repeat needs scenarios, and at most {MAX_REPEAT:,} runs of them")
        return self


class NewReplay(WithScenarios, ReplaySettings):
    conversations: Conversations | None = None
    sessions: SessionSample | None = Field(default=None, description="Stored sessions to replay instead.")
    metadata: Metadata = Field(default_factory=dict)
    sample_of: int | None = Field(
        default=None, ge=1, le=2**31 - 1, description="If conversations are a sample."
    )

    def as_fingerprinted(self) -> str:
        """Fields at their defaults are left out where stored fingerprints lack them."""
        left_out: Json = {"metadata": True} | {
            name: True for name in ("judge", "sample_of", "skip_unanswered") if not getattr(self, name)
        }
        if not self.scenarios:
            left_out |= {"scenarios": True, "repeat": True}
        if self.sessions:
            added = {"feedback", "all_scopes", "include_responses"}
            left_out["sessions"] = added - self.sessions.model_dump(exclude_defaults=True).keys()
        return self.model_dump_json(exclude=left_out)


class MoreConversations(WithScenarios):
    conversations: Conversations | None = None
    offset: int = Field(
        ge=0, description="How many conversations, or runs of scenarios, were sent before these."
    )


class RetryReplay(ClosedModel):
    concurrency: Concurrency = 32
    max_tokens: Budget | None = None


class Judge(ClosedModel):
    judge: str


class ReplayPage(AcrossScopes, Page):
    order: Order = "desc"


class ResultPage(Query):
    limit: int = Field(default=100, ge=1, le=1000)
    after: str | None = Field(default=None, pattern=r"^[0-9]{1,9}\.[0-9]{1,9}$")


class Comparison(Query):
    baseline: str | None = Field(
        default=None, description="A replay to compare with instead of the recording."
    )


class ReportQuery(Comparison):
    format: Literal["html", "csv", "jsonl"] = "html"


class ReplayResult(BaseModel):
    id: str
    conversation: str
    turn: int
    input: str
    recorded: str | None
    reply: str | None
    tool_calls: list[Json]
    recorded_tool_calls: list[Json]
    tools_match: bool | None
    similarity: float | None
    equal: bool | None
    score: float | None
    status: str
    latency_ms: float | None
    usage: Usage | None
    error: Problem | None
    served_by: str | None
    agent_version: str | None
    cost: float | None
    verdict: Json | None = Field(default=None, description="On a changed turn of a replay that has a judge.")
    unmeasured: str | None = Field(default=None, description="Why it lacks a score that it should have.")
    test: Json | None = Field(default=None, description="Of a scenario: its name, run, step and checks.")


class WrittenScenario(BaseModel):
    object: Literal["scenario"]
    session_id: str
    yaml: str


class ReplaySummary(BaseModel):
    turns: int
    equal: int
    changed: int
    failed: int
    unrecorded: int
    unfinished: int
    passed: int
    broken: int
    unmeasured: int = Field(
        description="Turns that lack a score that they should have. With any, score is null."
    )
    runs: dict[str, int] | None = Field(description="Of scenarios: how many ran, and how many passed.")
    judges: dict[str, int] | None = Field(description="How many verdicts each judge has given.")
    tool_turns: int
    tools_matched: int
    score: float | None
    similarity: float | None
    histogram: list[int] = Field(description="Turns in each tenth of the score, and then those that score 1.")
    verdicts: dict[str, int] | None
    latency_ms: dict[str, float] | None
    usage: Usage | None
    first_error: str | None
    cost: float | None

"""Agents: named engines with their settings. Nothing here imports or runs an agent's code."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from turnlane.config.channels import Channel
from turnlane.core.errors import InvalidRequest
from turnlane.core.triggers import MAX_EVENT_CHARACTERS
from turnlane.core.validation import ClosedModel, suggest

OnBusy = Literal["enqueue", "reject", "merge", "interrupt"]
MAX_EXPIRY_SECONDS = 100 * 365 * 86_400
# Unless an agent says otherwise, a burst is answered after this many times its merge_wait_seconds.
_MERGE_CAP = 5
DEFAULT_CALL_SECONDS = 300
Count = Annotated[int, Field(ge=1, le=2**31 - 1)]
Seconds = Annotated[float, Field(gt=0, le=MAX_EXPIRY_SECONDS)]


class ContextSettings(ClosedModel):
    max_messages: Count | None = None
    max_tokens: Count | None = None
    summarize_with: str | None = None
    reducer: str | None = None


class Prices(ClosedModel):
    """What a million tokens cost, in US dollars."""

    input: float = Field(ge=0, allow_inf_nan=False)
    output: float = Field(ge=0, allow_inf_nan=False)
    cached_input: float | None = Field(default=None, ge=0, allow_inf_nan=False)

    def cost_of(self, usage: Mapping[str, int]) -> float:
        cached = min(usage["cached_tokens"], usage["input_tokens"]) if self.cached_input is not None else 0
        read = (usage["input_tokens"] - cached) * self.input + cached * (self.cached_input or 0)
        return (read + usage["output_tokens"] * self.output) / 1e6


class ToolRule(ClosedModel):
    at_most_once: bool = True
    check: str | None = None
    # How long an at-most-once call may run, even after its turn has ended. See `call_seconds` for the default.
    max_seconds: Seconds | None = None
    approval: Literal["staff", "user", "none"] | None = None
    approval_when: str | None = None
    approval_prompt: str | None = Field(default=None, min_length=1, max_length=2000)
    approval_expires_seconds: Seconds = 7 * 86_400

    @model_validator(mode="after")
    def _says_who_approves(self) -> Self:
        if self.approval_when and not self.decider:
            raise ValueError('has approval_when, and so needs approval = "staff" or "user"')
        if self.approval_prompt and self.approval not in (None, "user"):
            raise ValueError('has approval_prompt, which only a user is shown. Set approval = "user"')
        return self

    @property
    def decider(self) -> Literal["staff", "user"] | None:
        return None if self.approval == "none" else self.approval

    def call_seconds(self, timeout_seconds: float) -> float:
        """Return how long a call may run before its outcome is unknown, for an agent with this timeout."""
        return self.max_seconds or max(DEFAULT_CALL_SECONDS, timeout_seconds)

    def over(self, inherited: "ToolRule") -> "ToolRule":
        """Return this rule, with each key that it does not set taken from `inherited`."""
        own = self.model_dump(exclude_unset=True)
        # Another agent's condition must not weaken this one's approval.
        return inherited.model_copy(update={"approval_when": None} | own if self.approval else own)


class FollowUp(ClosedModel):
    after_seconds: Seconds
    event: str = Field(min_length=1, max_length=MAX_EVENT_CHARACTERS)


class Transcribe(ClosedModel):
    model: str
    base_url: str
    api_key_env: str | None = None
    language: str | None = None


class McpServer(ClosedModel):
    url: str | None = None
    token_env: str | None = None
    # The name of the customer's own token among the turn's secrets.
    token_secret: str | None = None
    command: list[str] | None = Field(default=None, min_length=1)
    # The variables that a command gets, besides PATH, HOME and a few more.
    pass_env: list[str] = Field(default_factory=list)
    only: list[str] | None = None

    @model_validator(mode="after")
    def _has_one_address(self) -> Self:
        if (self.url is None) == (self.command is None):
            raise ValueError("needs either url or command")
        if self.token_env and self.token_secret:
            raise ValueError("can have token_env or token_secret, not both")
        if (self.command and (self.token_env or self.token_secret)) or (self.url and self.pass_env):
            raise ValueError(
                "can have token_env or token_secret only with url, and pass_env only with command"
            )
        return self


class Agent(ClosedModel):
    """The settings that every engine has."""

    # Whether its engine remembers a session in its own messages, and so can stop to ask.
    keeps_record: ClassVar[bool] = False

    engine: str
    tenants: list[str] | None = None
    instructions: str | None = None
    context: ContextSettings = ContextSettings()
    timeout_seconds: Seconds = 120
    max_attempts: Count = 10
    fallback: str | None = None
    requests_per_minute: float | None = Field(default=None, ge=0.01)
    on_busy: OnBusy = "enqueue"
    merge_wait_seconds: float = Field(default=0, ge=0, le=3600)
    merge_max_wait_seconds: float | None = Field(default=None, ge=0, le=86_400)
    callback_url: str | None = None
    inbox_url: str | None = None
    expire_after_seconds: Seconds | None = None
    prices: Prices | None = None
    keep_messages_days: float | None = Field(default=None, gt=0, le=36_500)
    # The name of the event loop for its async code. Without one, engines/loop_groups.py chooses.
    event_loop: str | None = None
    follow_up: FollowUp | None = None
    secrets_seconds: Seconds = 3600
    transcribe: Transcribe | None = None
    # The agent's version, and further files that count towards one that is worked out. See cli/versions.py.
    version: str | None = Field(default=None, pattern=r"^[!-~]{1,64}$")
    version_files: list[str] = Field(default_factory=list)

    def turn_defaults(self, merge_wait: float = 0) -> dict[str, Any]:
        """Return what the SQL function `submit_turn` needs to know of this agent.

        `merge_wait` applies if the agent sets no merge_wait_seconds of its own.
        """
        wait, cap = self.merge_wait_seconds or merge_wait, self.merge_max_wait_seconds
        return {
            "on_busy": self.on_busy,
            "reply_to": self.callback_url,
            "expire_after": self.expire_after_seconds,
            "merge_wait": wait,
            "merge_max_wait": wait * _MERGE_CAP if cap is None else max(cap, wait),
        }

    @property
    def children(self) -> list[str]:
        """The agents that it may delegate to."""
        return []

    def is_open_to(self, tenant: str) -> bool:
        return self.tenants is None or tenant in self.tenants


class CapableAgent(Agent):
    """The settings of every engine but the fixed rules."""

    tool_rules: dict[str, ToolRule] = Field(default_factory=dict)
    output_schema: str | None = None
    hand_over: bool = False
    delegates: list[str] = Field(default_factory=list)

    @property
    def children(self) -> list[str]:
        return self.delegates


class FrameworkAgent(CapableAgent):
    keeps_record = True

    target: str
    make_context: str | None = None


class LangGraphAgent(FrameworkAgent):
    stream_nodes: list[str] | None = None


class RememberingAgent(CapableAgent):
    """The settings of engines that can be given the memory's tools. A graph has its store instead."""

    memory: bool = False


class OpenFrameworkAgent(FrameworkAgent, RememberingAgent):
    pass


class OpenAIAgentsAgent(OpenFrameworkAgent):
    max_steps: Count = 10


class AgentWithTools(RememberingAgent):
    tools: list[str] = Field(default_factory=list)
    mcp: list[McpServer] = Field(default_factory=list)


class PythonAgent(AgentWithTools):
    target: str


class AgUiAgent(AgentWithTools):
    keeps_record = True

    url: str = Field(pattern=r"^https?://")
    token_env: str | None = None
    max_steps: Count = 10
    # Set if the remote agent has no tools of its own, or runs none when `forwardedProps` says that the turn is a
    # replay.
    safe_to_replay: bool = False


class ModelAgent(AgentWithTools):
    model: str
    base_url: str | None = None
    api_key_env: str | None = None
    params: dict[str, Any] = Field(default_factory=dict)
    max_steps: Count = 10


class OpenAIAgent(ModelAgent):
    stream: bool = True


class DedalusAgent(ModelAgent):
    mcp_servers: list[str] = Field(default_factory=list)


AGENT_TYPES: dict[str, type[Agent]] = {
    "rules": Agent,
    "rules-en": Agent,
    "python": PythonAgent,
    "openai": OpenAIAgent,
    "dedalus": DedalusAgent,
    "ag-ui": AgUiAgent,
    "langgraph": LangGraphAgent,
    "pydantic-ai": OpenFrameworkAgent,
    "openai-agents": OpenAIAgentsAgent,
    "agent-framework": OpenFrameworkAgent,
}


def built_in_agents() -> dict[str, Agent]:
    return {"rules": Agent(engine="rules"), "rules-en": Agent(engine="rules-en")}


@dataclass(frozen=True)
class Config:
    """The agents file. Agents' code is imported with `folder` on the path."""

    agents: dict[str, Agent] = field(default_factory=built_in_agents)
    # This is "" if every new session must name its agent.
    default_agent: str = "rules"
    folder: Path | None = None
    channels: dict[str, Channel] = field(default_factory=dict)

    def agents_of(self, tenant: str) -> dict[str, Agent]:
        return {name: agent for name, agent in self.agents.items() if agent.is_open_to(tenant)}

    def rules_for(self, name: str, earlier: Iterable[str] = ()) -> dict[str, ToolRule]:
        """Return an agent's `tool_rules`, laid over those that it inherits.

        `earlier` names the agents that had the work before it, the nearest first.
        """
        sources = [name]
        for first in earlier:
            line: list[str] = []
            following: str | None = first
            while following in self.agents and following not in (name, *line):
                line.insert(0, following)
                following = self.agents[following].fallback
            # An earlier agent's fallbacks have had the work only if their chain leads to this agent.
            sources += line if following == name else line[-1:]
        rules: dict[str, ToolRule] = {}
        for agent in (self.agents[source] for source in sources):
            for tool, rule in agent.tool_rules.items() if isinstance(agent, CapableAgent) else ():
                rules[tool] = rules[tool].over(rule) if tool in rules else rule
        return rules

    def agent_for(self, tenant: str, name: str, param: str = "agent") -> Agent:
        """Return the tenant's agent of this name. One that is closed to the tenant is refused like an unknown one."""
        agent = self.agents.get(name)
        if agent is None or not agent.is_open_to(tenant):
            raise self.unknown_agent(tenant, name, param)
        return agent

    def unknown_agent(self, tenant: str, name: str, param: str = "agent") -> InvalidRequest:
        problem = (
            f'There is no agent "{name[:100]}".'
            if name
            else "Name an agent, or set default_agent in turnlane.toml."
        )
        message = f"{problem} {suggest(name, self.agents_of(tenant))}"
        return InvalidRequest(message, code="unknown_agent", param=param)

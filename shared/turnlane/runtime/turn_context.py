"""What an agent's code is given for one turn."""

import inspect
from collections.abc import Awaitable, Callable, Mapping, MutableMapping, Sequence
from datetime import datetime
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from turnlane.core.errors import ConfigError
from turnlane.core.ids import DEFAULT_TENANT
from turnlane.core.jsonio import Json
from turnlane.core.messages import Message, user_text
from turnlane.runtime.secrets import Secrets

if TYPE_CHECKING:
    from turnlane.features.approvals.types import Decision
    from turnlane.features.tasks.types import TaskResult


class TurnContext:
    """One turn, as an agent, a tool or a reducer sees it. Changes to `state` and `memory` are kept.

    A test can build one: `TurnContext(text="hi", history=[...])`. It saves and records nothing.
    """

    def __init__(
        self,
        text: str | None = None,
        *,
        history: Sequence[Message] = (),
        input: Sequence[Message] | None = None,
        instructions: str | None = None,
        state: Json | None = None,
        metadata: Json | None = None,
        secrets: Mapping[str, str | None] | None = None,
        params: Json | None = None,
        tools: Sequence[Json] = (),
        id: str = "turn_test",
        root_id: str | None = None,
        session_id: str = "test",
        tenant: str = DEFAULT_TENANT,
        scope: str = "",
        attempt: int = 1,
        is_replay: bool = False,
        cancelled: bool = False,
        trigger: str = "message",
        memory: Json | None = None,
        approval: "Decision | None" = None,
        task: "TaskResult | None" = None,
    ) -> None:
        if input is None:
            input = [] if text is None else [{"role": "user", "content": text}]
        self.id = id
        # This id is the same in all of the turn's attempts and retries.
        self.root_id = root_id or id
        self.session_id = session_id
        self.tenant = tenant
        self.scope = scope
        self.attempt = attempt
        self.is_replay = is_replay
        self.text = user_text(input) if text is None else text
        self.input = list(input)
        self.instructions = instructions
        self._state: Json = {} if state is None else state
        self.metadata: Json = {} if metadata is None else metadata
        # The customer's own tokens, by name. Reading one that has expired raises an error that says so.
        self.secrets = Secrets(secrets)
        self._history: list[Message] | None = list(history)
        self._messages: list[Message] | None = None
        self._params = params or {}
        self._tools = tuple(tools)
        self._cancelled = cancelled
        # "message", "event", "schedule", "approval" or "task". For all but the first, `text` is the event's.
        self.trigger = trigger
        self._memory: Json = {} if memory is None else memory
        self._approval = approval
        # In the turn that a delegated task's end started: its `id`, `agent`, `status`, `output_text` and `error`.
        self.task = task

    @property
    def state(self) -> Json:
        return self._state

    @state.setter
    def state(self, value: Json) -> None:
        self._state = value

    @property
    def idempotency_key(self) -> str:
        """Inside a tool or a step: the same in every run of that call, and different for every other call."""
        return self.root_id

    @property
    def history(self) -> list[Message]:
        """The earlier messages that are in the context window."""
        if self._history is None:
            self._history = self._load_history()
        return self._history

    @property
    def messages(self) -> list[Message]:
        """Instructions, history and input: what to send to a model."""
        if self._messages is None:
            self._messages = self._load_messages()
        return self._messages

    @property
    def params(self) -> Mapping[str, Any]:
        """Chat-completions fields that the client asked for, such as `temperature`."""
        return MappingProxyType(self._params)

    @property
    def tools(self) -> Sequence[Json]:
        """Chat-completions definitions of the tools that the client offers to run."""
        return self._tools

    @property
    def cancelled(self) -> bool:
        """True once the reply is no longer wanted. Long work should check it and stop."""
        return self._cancelled

    @property
    def memory(self) -> MutableMapping[str, Any]:
        """JSON values that the sessions of this scope share. Changed keys are committed with the turn."""
        return self._memory

    @property
    def approval(self) -> "Decision | None":
        """In a turn that a decision started: its `tool`, `arguments`, `status`, `reason` and `result`."""
        return self._approval

    def schedule(
        self,
        event: str,
        in_seconds: float | None = None,
        at: datetime | str | None = None,
        key: str | None = None,
        unless_user_writes: bool = False,
        *,
        cron: str | None = None,
        timezone: str | None = None,
    ) -> str:
        """Have this session get `event` later. It is committed with its step, or else the turn. Returns its key."""
        return key or "schedule_test"

    def unschedule(self, key: str) -> None:
        """Remove the session's schedule with this key, if it has one."""

    def hand_over(self, reason: str) -> None:
        """Give the session to a person. This turn's reply is still delivered, and then the session is paused."""

    def delegate(self, agent: str, input: str) -> str:
        """Start one of the agent's `delegates` in a child session, and return the task's id at once."""
        return "task_test"

    def attach(self, data: bytes, name: str, media_type: str) -> None:
        """Send a file with the reply."""

    def step(self, name: str, function: Callable[[], Any]) -> Any:
        """Call `function()` once for this turn. Later attempts and retries get its saved JSON result."""
        return function()

    async def astep(self, name: str, function: Callable[[], Awaitable[Any] | Any]) -> Any:
        """`step` for async code. `function` is sync or async."""
        result = function()
        return await result if inspect.isawaitable(result) else result

    def call_tool(self, name: str, /, **arguments: Any) -> str:
        """Call one of the agent's tools as a model would, and return the text that a model would get."""
        raise ConfigError(f'A bare TurnContext has no tool "{name}". Use AgentHarness(reply, tools=[...]).')

    async def acall_tool(self, name: str, /, **arguments: Any) -> str:
        """`call_tool` for async code."""
        return self.call_tool(name, **arguments)

    def add_usage(
        self,
        model: str,
        input_tokens: int,
        output_tokens: int,
        cached_tokens: int = 0,
        reasoning_tokens: int = 0,
    ) -> None:
        """Record a model call of your own, as a step of this turn."""

    def _load_history(self) -> list[Message]:
        return []

    def _load_messages(self) -> list[Message]:
        first = [{"role": "system", "content": self.instructions}] if self.instructions else []
        return [*first, *self.history, *self.input]

    def __repr__(self) -> str:
        return f"TurnContext(id={self.id!r}, session_id={self.session_id!r}, attempt={self.attempt})"

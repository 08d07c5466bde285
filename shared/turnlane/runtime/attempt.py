"""What goes into one attempt at a turn, and what comes out.

The worker and `AgentHarness` both build an `AttemptInput` and pass it to `engines.run.AgentRunner`.
Inputs and results can be pickled, so an attempt can run in a child process.
"""

import threading
from asyncio import AbstractEventLoop
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from turnlane.core.jsonio import Json
from turnlane.core.messages import Message, last_assistant_text
from turnlane.core.step import SavedStep
from turnlane.core.triggers import Trigger
from turnlane.features.approvals.types import Decision
from turnlane.features.tasks.types import TaskResult
from turnlane.runtime.events import Restart, Text


@dataclass(kw_only=True)
class AttemptInput:
    id: str
    root_id: str
    session_id: str
    tenant: str
    scope: str
    attempt: int
    input: list[Message]
    # The whole stored history. It is shared with a cache, so neither it nor its messages may be changed.
    history: Sequence[Message]
    state: Json
    metadata: Json = field(default_factory=dict)
    session_metadata: Json = field(default_factory=dict)
    # The customer's secrets, by name. A value is None once it has expired.
    secrets: dict[str, str | None] = field(default_factory=dict, repr=False)
    # The agent that the turn was sent to. A fallback or a rollout's candidate goes on from its record.
    owner: str = ""
    # What frameworks remember of the session, and of a run that did not end. Neither may be changed.
    # See engines/frameworks/record.py.
    records: Json = field(default_factory=dict)
    draft: list[Json] = field(default_factory=list)
    # The data of the files that the messages name, as base64 and by id. None for one that has not been read.
    files: dict[str, str | None] = field(default_factory=dict, repr=False)
    # The answer to the open question, as a list of that one value, if it was not sent as a message.
    resume: list[Any] = field(default_factory=list)
    # The turn's or the session's own instructions, which replace the agent's.
    instructions: str | None = None
    # The request's own instructions, which are added after the session's or the agent's.
    added_instructions: str | None = None
    # Where the context window starts, and the summary of what is before it. Only the runner reads it.
    window_state: Json | None = None
    # How many messages at the history's end came with the request, from a client that keeps the conversation.
    resent: int = 0
    # The tool calls and results that earlier attempts saved.
    progress: list[Message] = field(default_factory=list)
    # Calls and results from the turns that this one retries. They precede `progress`, and are stored.
    resumed: list[Message] = field(default_factory=list)
    # The tool calls and `turn.step`s of earlier attempts, and of the turns that this one retries.
    steps: list[SavedStep] = field(default_factory=list)
    # The session's calls that the history does not show, or shows with no result. See queue/hidden_calls.sql.
    hidden_calls: list[SavedStep] = field(default_factory=list)
    # The agents that had this turn or its session before, the nearest first. Their `tool_rules` are inherited.
    earlier_agents: list[str] = field(default_factory=list)
    # Chat-completions request fields, laid over the agent's `params`.
    params: Json = field(default_factory=dict)
    # Chat-completions tool definitions that the client runs. A call to one ends the turn.
    client_tools: list[Json] = field(default_factory=list)
    is_replay: bool = False
    # The session is erased with the reply.
    unstored: bool = False
    # For a replay of a stored turn: the original's ids, and the prefix that they are given. See `TurnOptions`.
    first_ids: dict[str, str] = field(default_factory=dict)
    id_mark: str = ""
    # When set, no configured tool runs. Items are {"name", "arguments" (JSON text), "result"}, and may have the
    # "changes" and "effects" of the call's step.
    recorded_tools: list[Json] | None = None
    # A scenario's results, which take priority over `recorded_tools`. They have the same form, except that
    # "arguments" is a pattern. See core/matching.py.
    stand_ins: list[Json] = field(default_factory=list)
    trigger: Trigger = "message"
    decision: Decision | None = None
    task: TaskResult | None = None
    # In a child session: how many tasks deep it is, and the id of the customer's own session.
    depth: int = 0
    origin_id: str | None = None
    # A person has taken over the session. An approved call is made, and nothing is said.
    paused: bool = False
    # The attempt's span, as W3C headers. None when no traces are sent.
    trace: dict[str, str] | None = None

    def shown_id(self, name: Literal["id", "root_id", "session_id"]) -> str:
        """Return the id as the agent's own code sees it. In a replay, that is the original's id with a prefix."""
        return self.id_mark + self.first_ids[name] if self.first_ids else getattr(self, name)


@dataclass(kw_only=True)
class AttemptResult:
    # Every new message, those of `AttemptInput.progress` included. Checked and storable.
    output: list[Message]
    state: Json
    window_state: Json | None = None
    output_json: Any = None
    # {"id", "value"}, if the agent stopped to ask.
    question: Json | None = None
    # What frameworks are to remember of the session. None leaves the stored records as they are.
    records: Json | None = None
    # Why the reply stopped short, if it did: "length" or "content_filter".
    incomplete: str | None = None
    # The effects that no step has committed. See engines/steps/effects.py.
    effects: Json | None = None
    # The ids of the steps whose changes `state` has.
    applied_steps: list[str] = field(default_factory=list)
    # Codes for what was left out of the prompt to get it accepted.
    prompt_changes: list[str] = field(default_factory=list)
    # The questions of the approvals that the user is asked for. They are in no message.
    prompts: list[str] = field(default_factory=list)

    @property
    def text(self) -> str | None:
        """What a client that shows only text is to show."""
        return "\n\n".join(filter(None, (last_assistant_text(self.output), *self.prompts))) or None


class AttemptHooks:
    """How an engine reaches whoever runs the attempt. Subclasses override the methods before `on_cancel`."""

    def __init__(self) -> None:
        self.cancelled = False
        # The event loop that the attempt has waited for, if any.
        self.loop: AbstractEventLoop | None = None
        self._on_cancel: list[Callable[[], object]] = []
        self._cancel_lock = threading.Lock()

    def emit(self, event: Text | Restart) -> None:
        """Show the reply as it is written."""

    def note(self, step: SavedStep) -> None:
        """Keep a model call that has ended. It is stored with whatever is written next, so this must not block."""

    def keep_draft(self, kept: int, entries: list[Json]) -> None:
        """Cut the draft to its first `kept` entries, and add `entries`. The draft is stored with the next write."""

    def save(self, step: SavedStep, progress: list[Message]) -> None:
        """Durably keep a step's start or end, and the turn's tool calls and results so far.

        A step's end commits its effects. Raises if the attempt has been replaced, but keeps an end even then.
        """

    def wait_for_step(self, step: SavedStep) -> SavedStep:
        """Block while an earlier attempt is still running `step`, and return it as it ended."""
        return step

    def settle(self, step: SavedStep) -> SavedStep:
        """Store what a check has found out about an unknown call. Returns the call as it then is."""
        return step

    def before_request(self) -> None:
        """Called before each model request after the first. Blocks while the agent's rate is used up."""

    def may_spend(self) -> bool:
        """Whether the next model request may be made. If not, the attempt ends as `held`, and its turn waits."""
        return True

    def read(self, kind: str) -> Json:
        """Return what the effects of this kind have stored so far, by key, such as the scope's memory."""
        return {}

    def model_is_writing(self) -> None:
        """Called when a piece of a model's answer has come, be it text or part of a tool call."""

    def on_cancel(self, callback: Callable[[], object]) -> None:
        """Run `callback`, which must not block, when the attempt is cancelled, or now if it has been."""
        with self._cancel_lock:
            if not self.cancelled:
                self._on_cancel.append(callback)
                return
        callback()

    def cancel(self) -> None:
        """End the attempt from another thread: it was cancelled, replaced or ran out of time."""
        with self._cancel_lock:
            self.cancelled = True
            callbacks, self._on_cancel = self._on_cancel, []
        for callback in callbacks:
            callback()

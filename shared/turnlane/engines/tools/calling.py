"""The part of a running attempt that tool calls need."""

import threading
from collections.abc import Callable, Collection

from turnlane.config.agents import Agent
from turnlane.engines import failures
from turnlane.engines.control import Control
from turnlane.engines.steps.ledger import Ledger
from turnlane.engines.steps.requests import Requests
from turnlane.engines.steps.transcript import Transcript
from turnlane.engines.tools.holding import Holds
from turnlane.engines.tools.rules import Rules
from turnlane.engines.tools.toolbox import Tool, Toolbox
from turnlane.runtime.attempt import AttemptHooks, AttemptInput


class Calling(Control):
    def __init__(
        self,
        name: str,
        agent: Agent,
        toolbox: Toolbox,
        rules: Rules,
        attempt: AttemptInput,
        hooks: AttemptHooks,
    ) -> None:
        super().__init__(name, agent, attempt, hooks)
        self.rules = rules
        self.transcript = Transcript(attempt.resumed, attempt.progress)
        self.ledger = Ledger(self, self.transcript)
        self.requests = Requests(self)
        self.holds = Holds(self, rules, self.transcript, self.ledger)
        # The hidden calls of other turns, by id. Those of the turns that this one retries are among the ledger's
        # steps.
        self.hidden = {call.id: call for call in attempt.hidden_calls if call.root_id != attempt.root_id}
        # See `Engine.own_tool_names`.
        self.own_tool_names: Callable[[], Collection[str] | None] = tuple
        self._toolbox = toolbox
        self._tools: dict[str, Tool] | None = None
        self._tools_lock = threading.Lock()

    @property
    def tools(self) -> dict[str, Tool]:
        with self._tools_lock:
            if self._tools is None:
                self._tools = self._toolbox.open(self)
            return self._tools

    def is_repeatable(self, name: str) -> bool:
        """Whether one of the tools that the agent's settings name says of itself that it is safe to repeat."""
        tool = (self._tools or self._toolbox.functions).get(name)
        return tool is not None and tool.repeatable

    def check_allowance(self) -> None:
        """End the attempt if no model may be called now, unless that would leave a call half done."""
        if self.holds.is_approved_call_open or self.ledger.is_within_call_that_must_finish:
            return
        with self.calling_hook():
            if not self.hooks.may_spend():
                raise failures.held()

    def as_shown(self, result: str) -> str:
        return result

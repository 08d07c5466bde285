"""The framework's session for one attempt. Its messages are the record, and the rest is kept in `turn.state`."""

import agent_framework as af

from turnlane.core.errors import EngineError
from turnlane.core.jsonio import clean, copy_json
from turnlane.engines.failures import describe
from turnlane.engines.frameworks.context import thread_id
from turnlane.engines.running import RunningAttempt

_KEY = "agent_framework"


class Session:
    def __init__(self, run: RunningAttempt, provider: af.HistoryProvider, history: list[af.Message]) -> None:
        self._run, self._history = run, provider.source_id
        state = copy_json(run.turn.state.get(_KEY) or {})
        self.native = af.AgentSession.from_dict({"session_id": thread_id(run.attempt), "state": state})
        self.native.state[self._history] = {"messages": history}

    @property
    def messages(self) -> list[af.Message]:
        return list(self.native.state.get(self._history, {}).get("messages", ()))

    def keep_state(self) -> None:
        lasting = af.AgentSession()
        # The framework gives each provider an empty dict, and marks what it keeps for one run with an underscore.
        lasting.state = {
            key: value
            for key, value in self.native.state.items()
            if key not in (self._history, "tool_approval") and value != {} and not str(key).startswith("_")
        }
        try:
            state = clean(lasting.to_dict()["state"])
        except (TypeError, ValueError) as error:
            message = f"The state of the agent's session cannot be stored ({describe(error)})."
            raise EngineError(message, code="invalid_state") from None
        if state:
            self._run.turn.state[_KEY] = state
        else:
            self._run.turn.state.pop(_KEY, None)

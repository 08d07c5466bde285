"""The framework's session for one attempt. Its history is Turnlane's, and its state is kept in `turn.state`."""

import agent_framework as af

from turnlane.core.errors import EngineError
from turnlane.core.jsonio import clean, copy_json
from turnlane.engines.failures import describe
from turnlane.engines.running import RunningAttempt

_KEY = "agent_framework"
_HISTORY = af.InMemoryHistoryProvider.DEFAULT_SOURCE_ID


def open_session(run: RunningAttempt, history: list[af.Message]) -> af.AgentSession:
    state = copy_json(run.turn.state.get(_KEY) or {})
    session = af.AgentSession.from_dict({"session_id": run.attempt.session_id, "state": state})
    session.state[_HISTORY] = {"messages": history}
    return session


def keep_state(run: RunningAttempt, session: af.AgentSession) -> None:
    lasting = af.AgentSession()
    # The framework gives each provider an empty dict, and marks what it keeps for one run with an underscore.
    lasting.state = {
        key: value
        for key, value in session.state.items()
        if key not in (_HISTORY, "tool_approval") and value != {} and not str(key).startswith("_")
    }
    try:
        state = clean(lasting.to_dict()["state"])
    except (TypeError, ValueError) as error:
        message = f"The state of the agent's session cannot be stored ({describe(error)})."
        raise EngineError(message, code="invalid_state") from None
    if state:
        run.turn.state[_KEY] = state
    else:
        run.turn.state.pop(_KEY, None)

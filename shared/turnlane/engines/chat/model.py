"""What the `openai` and `dedalus` engines share: the key, the request's fields and the step limit."""

import os
from collections.abc import Callable, Sequence
from typing import Any

from turnlane.core.agents import ModelAgent
from turnlane.core.errors import ConfigError, EngineError
from turnlane.core.jsonio import Json, clean
from turnlane.core.messages import Message
from turnlane.engines.running import RunningAttempt
from turnlane.engines.tools.toolbox import Toolbox

_RESERVED = ("model", "messages", "tools", "stream", "n")
_TOKEN_LIMITS = ("max_tokens", "max_completion_tokens")
_TOOL_SETTINGS = ("tool_choice", "parallel_tool_calls")


class Model:
    def __init__(
        self, agent: ModelAgent, tools: Sequence[Callable[..., Any]], default_key_env: str | None
    ) -> None:
        self.key = _read_key(agent.api_key_env or default_key_env)
        self.toolbox = Toolbox(tools)
        self._max_steps = agent.max_steps
        try:
            self._params: Json = clean(agent.params)
        except ValueError as error:
            raise ConfigError(f"params cannot be sent: {error}. Change it.") from None
        if reserved := [name for name in _RESERVED if name in self._params]:
            raise ConfigError(
                f'params cannot hold "{reserved[0]}", which Turnlane sets. Remove it from params.'
            )

    def fields(self, run: RunningAttempt) -> Json:
        """The next request's fields, other than the model and the messages."""
        asked = {name: value for name, value in run.attempt.params.items() if name not in _RESERVED}
        fields = dict(self._params)
        if any(name in asked for name in _TOKEN_LIMITS):
            # Servers refuse both names at once.
            fields = {name: value for name, value in fields.items() if name not in _TOKEN_LIMITS}
        fields |= asked
        if run.progress and fields.get("tool_choice") not in (None, "none", "auto"):
            # A forced call, forced again at every step, would never let the model answer.
            del fields["tool_choice"]
        if tools := self.toolbox.definitions(run):
            return fields | {"tools": tools}
        return {name: value for name, value in fields.items() if name not in _TOOL_SETTINGS}

    def take_step(self, run: RunningAttempt, calling: Message, *, parallel: bool = True) -> bool:
        """Run the calls of the message `calling`. False if the turn ends here, with calls for the client."""
        steps = 1 + sum(message["role"] == "assistant" for message in run.progress)
        if steps >= self._max_steps and not self.toolbox.calls_client(calling, run):
            raise EngineError(
                f"The model was still calling tools after {steps} steps. Raise the agent's max_steps if it "
                "needs more.",
                code="max_steps_exceeded",
            )
        run.progress.append(calling)
        return self.toolbox.answer_open_calls(run, parallel=parallel)


def _read_key(variable: str | None) -> str | None:
    if variable is None:
        return None
    if not variable.replace("_", "").isalnum() or len(variable) > 48:
        # It is not repeated here, since it is likely the key itself.
        raise ConfigError(
            'api_key_env must be the name of an environment variable, such as "OPENAI_API_KEY".'
        )
    key = os.environ.get(variable, "").strip()
    if not key:
        raise ConfigError(f"{variable} is not set. Set it to the API key, or name another in api_key_env.")
    if not (key.isascii() and key.isprintable()):
        raise ConfigError(f"{variable} holds characters that no API key has. Set it again.")
    return key

"""What the `openai` and `dedalus` engines share: the key, the request's fields and the step limit."""

from turnlane.core.agents import ModelAgent
from turnlane.core.errors import ConfigError, EngineError
from turnlane.core.jsonio import Json, clean
from turnlane.core.messages import Message
from turnlane.engines.running import RunningAttempt
from turnlane.engines.secrets import read_secret
from turnlane.engines.tools import toolbox

_RESERVED = ("model", "messages", "tools", "stream", "n")
_TOKEN_LIMITS = ("max_tokens", "max_completion_tokens")
_TOOL_SETTINGS = ("tool_choice", "parallel_tool_calls")


class Model:
    def __init__(self, agent: ModelAgent, default_key_env: str | None) -> None:
        self.name = agent.model
        self.key = read_secret(agent.api_key_env or default_key_env, "api_key_env")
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
        if run.output_schema is not None:
            wanted = {"name": "reply", "schema": run.output_schema}
            fields.setdefault("response_format", {"type": "json_schema", "json_schema": wanted})
        if any(name in asked for name in _TOKEN_LIMITS):
            # Servers refuse both names at once.
            fields = {name: value for name, value in fields.items() if name not in _TOKEN_LIMITS}
        fields |= asked
        if run.transcript.all() and fields.get("tool_choice") not in (None, "none", "auto"):
            # A forced call, forced again at every step, would never let the model answer.
            del fields["tool_choice"]
        if tools := toolbox.definitions(run):
            return fields | {"tools": tools}
        return {name: value for name, value in fields.items() if name not in _TOOL_SETTINGS}

    def take_step(self, run: RunningAttempt, calling: Message, *, parallel: bool = True) -> bool:
        """Run the calls of the message `calling`. False if the turn ends here, with calls for the client."""
        steps = 1 + sum(message["role"] == "assistant" for message in run.transcript.new())
        names = {call["function"]["name"] for call in calling["tool_calls"]}
        if steps >= self._max_steps and not names & toolbox.client_names(run):
            raise EngineError(
                f"The model was still calling tools after {steps} steps. Raise the agent's max_steps if it "
                "needs more.",
                code="max_steps_exceeded",
            )
        run.transcript.add(calling)
        return toolbox.answer_open_calls(run, parallel=parallel)

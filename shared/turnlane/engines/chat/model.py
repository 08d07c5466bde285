"""What the `openai` and `dedalus` engines share: the key, the request's fields and the step limit."""

import re
from collections.abc import Callable, Collection
from typing import TypeVar

from turnlane.config.agents import ModelAgent
from turnlane.config.model_servers import server_url
from turnlane.core.errors import ConfigError, EngineError
from turnlane.core.jsonio import Json, clean
from turnlane.core.messages import Message
from turnlane.engines.running import RunningAttempt
from turnlane.engines.secrets import read_secret
from turnlane.engines.tools import answering

_RESERVED = ("model", "messages", "tools", "stream", "n")
_TOKEN_LIMITS = ("max_tokens", "max_completion_tokens")
_TOOL_SETTINGS = ("tool_choice", "parallel_tool_calls")
_UNKNOWN_FIELD = re.compile(
    r"unsupported|unknown|unrecogni|unexpected|not (supported|permitted|allowed)", re.I
)
T = TypeVar("T")


class Model:
    def __init__(self, agent: ModelAgent, default_key_env: str | None) -> None:
        self.name = agent.model
        self.url = server_url(agent)
        self.key = read_secret(agent.api_key_env or default_key_env, "api_key_env")
        self._max_steps = agent.max_steps
        # The fields that the server does not know. See `ask`.
        self._unknown: frozenset[str] = frozenset()
        try:
            self._params: Json = clean(agent.params)
        except ValueError as error:
            raise ConfigError(f"params cannot be sent: {error}. Change it.") from None
        if reserved := [name for name in _RESERVED if name in self._params]:
            raise ConfigError(
                f'params cannot hold "{reserved[0]}", which Turnlane sets. Remove it from params.'
            )

    def ask(self, run: RunningAttempt, send: Callable[[Json], T], wanted: Json | None = None) -> T:
        """Call `send` with the next request's fields, and again without any field that the server refuses.

        The fields do not include the model and the messages.

        A refusal may quote the whole request, so naming a field proves nothing. The field counts as unknown to
        the server, for every session, only once the same request has been answered without it.
        """
        fields, unknown = (wanted or {}) | self._fields(run), self._unknown
        while True:
            try:
                answer = send(sent := _without(fields, unknown))
            except EngineError as error:
                if not (refused := _refused_field(error, sent.keys() - unknown)):
                    raise
                unknown |= {refused}
            else:
                self._unknown |= unknown
                return answer

    def _fields(self, run: RunningAttempt) -> Json:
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
        if tools := answering.definitions(run):
            return fields | {"tools": tools}
        return {name: value for name, value in fields.items() if name not in _TOOL_SETTINGS}

    def take_step(self, run: RunningAttempt, calling: Message, *, parallel: bool = True) -> bool:
        """Run the calls of the message `calling`. False if the turn ends here, with calls for the client."""
        steps = 1 + sum(message["role"] == "assistant" for message in run.transcript.new())
        names = {call["function"]["name"] for call in calling["tool_calls"]}
        if steps >= self._max_steps and not names & answering.client_names(run):
            raise EngineError(
                f"The model was still calling tools after {steps} steps. Raise the agent's max_steps if it "
                "needs more.",
                code="max_steps_exceeded",
            )
        run.transcript.add(answering.with_own_names(run, calling))
        return answering.answer_open_calls(run, parallel=parallel)


def _refused_field(error: EngineError, names: Collection[str]) -> str | None:
    if error.code != "provider_rejected":
        return None
    doubtful = ["stream_options", *(_TOKEN_LIMITS if _UNKNOWN_FIELD.search(error.message) else ())]
    return next((name for name in doubtful if name in names and name in error.message), None)


def _without(fields: Json, unknown: Collection[str]) -> Json:
    """Leave out the fields that the server has refused.

    If that is `max_tokens` or `max_completion_tokens`, its value is sent under the other name.
    """
    other = dict(zip(_TOKEN_LIMITS, reversed(_TOKEN_LIMITS), strict=True))
    kept = {name: value for name, value in fields.items() if name not in unknown}
    return kept | {other[name]: fields[name] for name in other if name in unknown and name in fields}

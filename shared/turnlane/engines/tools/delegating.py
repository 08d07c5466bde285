"""`delegates`: the tool that starts another agent in a child session. `turn.delegate` calls it too."""

import hashlib
from collections.abc import Iterable, Mapping

from turnlane.config.agents import Agent
from turnlane.core.ids import SessionKey, new_id
from turnlane.core.jsonio import Json, clean_text
from turnlane.core.validation import suggest
from turnlane.engines.control import Control
from turnlane.engines.tools.calling import Calling
from turnlane.engines.tools.holding import parse_arguments
from turnlane.engines.tools.outcomes import ToolError
from turnlane.features.tasks.types import MAX_DEPTH, MAX_PER_MESSAGE, MAX_RUNNING, MAX_TEXT_CHARACTERS

NAME = "delegate"
_DESCRIPTION = (
    "Have another agent do some work in the background. This returns the task's id at once, and the conversation "
    "goes on. You are given the result later, so tell the user that the work has begun, and do not wait for it."
)
_INPUT = "All that the agent needs to know. It cannot see this conversation."


def definition(agents: Iterable[str]) -> Json:
    properties = {
        "agent": {"type": "string", "enum": list(agents)},
        "input": {"type": "string", "description": _INPUT},
    }
    parameters = {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }
    return {
        "type": "function",
        "function": {"name": NAME, "description": _DESCRIPTION, "parameters": parameters},
    }


class Delegate:
    name = NAME
    # Its only work is an effect, which commits with its result.
    repeatable = True
    is_built_in = True

    def __init__(self, agents: Mapping[str, Agent]) -> None:
        self._agents = agents
        self.definition = definition(agents)

    def call(self, arguments: str, run: Control) -> str:
        assert isinstance(run, Calling)
        agent, text = self._wanted(arguments, run.attempt.tenant)
        attempt, effects = run.attempt, run.ledger.effects
        if attempt.unstored:
            raise ToolError(
                "Error: this conversation is not stored, so a task's result could never reach it."
            )
        if attempt.depth >= MAX_DEPTH:
            raise ToolError(
                f"Error: tasks can be only {MAX_DEPTH} deep, so this agent must do the work itself."
            )
        task_id = f"task_{hashlib.blake2b(run.turn.idempotency_key.encode(), digest_size=16).hexdigest()}"
        with run.calling_hook():
            stored = run.hooks.read("task")
        with effects.lock:
            counted = dict.fromkeys(effects.of_kind("task"), True) | stored
            counted.pop(task_id, None)
            if sum(counted.values()) >= MAX_RUNNING:
                raise ToolError(f"Error: {MAX_RUNNING} tasks are running. Wait for the result of one.")
            if len(counted) >= MAX_PER_MESSAGE:
                raise ToolError(f"Error: {MAX_PER_MESSAGE} tasks have begun since the user's last message.")
            task = {
                "agent": agent,
                "input": [{"role": "user", "content": clean_text(text)}],
                "turn_id": new_id("turn"),
                "hash": SessionKey(attempt.tenant, attempt.scope, task_id).stable_hash(),
                "rules_of": list(dict.fromkeys([run.name, *attempt.earlier_agents])),
            }
            effects.put("task", task_id, task)
        return task_id

    def _wanted(self, arguments: str, tenant: str) -> tuple[str, str]:
        match parse_arguments(arguments):
            case {"agent": str(agent), "input": str(text)} if text.strip():
                known = [name for name, each in self._agents.items() if each.is_open_to(tenant)]
            case _:
                raise ToolError('Error: the arguments are not valid: "agent" and "input" must be text.')
        if agent not in known:
            raise ToolError(f'Error: "{agent[:100]}" is not among its delegates. {suggest(agent, known)}')
        if len(text) > MAX_TEXT_CHARACTERS:
            raise ToolError(f"Error: a task's input can have {MAX_TEXT_CHARACTERS:,} characters.")
        return agent, text

"""The `tool_rules` that hold for one attempt, and the functions that they name."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from turnlane.config.agents import Agent, CapableAgent, ToolRule
from turnlane.core.errors import ConfigError
from turnlane.core.jsonio import Json
from turnlane.engines import event_loop
from turnlane.engines.control import Control
from turnlane.engines.imports import Importer

_NO_RULE = ToolRule()
_RETURNS = {"approval_when": "a bool", "check": "the call's result, or None if it did not happen"}


class Rules(NamedTuple):
    by_tool: Mapping[str, ToolRule]
    # The functions that any agent's rules name, by "module:function", since any agent may inherit any rule.
    functions: Mapping[str, Callable[..., Any]]

    def of(self, tool: str) -> ToolRule:
        return self.by_tool.get(tool) or _NO_RULE

    def ask(self, run: Control, target: str, arguments: Json) -> Any:
        """Call an `approval_when` or a `check`, sync or async."""
        answer = self.functions[target](arguments, run.turn)
        return event_loop.run_to_end(answer, run.hooks) if inspect.isawaitable(answer) else answer


def load_functions(agent: Agent, importer: Importer) -> dict[str, Callable[..., Any]]:
    functions = {}
    for rule in agent.tool_rules.values() if isinstance(agent, CapableAgent) else ():
        for key, returns in _RETURNS.items():
            if target := getattr(rule, key):
                functions[target] = importer.function(target, key)
                try:
                    inspect.signature(functions[target]).bind(None, None)
                except TypeError:
                    raise ConfigError(
                        f'{key} "{target}" must take (arguments, turn), and return {returns}.'
                    ) from None
    return functions

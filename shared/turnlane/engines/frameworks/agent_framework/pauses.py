"""The framework's ways to wait for a person: approvals, tools without a function, and requests for input."""

import copy
from collections.abc import Iterable
from typing import Any

import agent_framework as af

from turnlane.engines.running import RunningAttempt
from turnlane.engines.tools.holding import unsupported_pause

_ASKS = "turnlane_needs_approval"


def left_to_gate(tool: Any) -> Any:
    """A copy of a tool that needs approval, which the framework lets through so that the gate can hold it."""
    if isinstance(tool, af.FunctionTool) and tool.approval_mode == "always_require":
        tool = copy.copy(tool)
        tool.approval_mode, vars(tool)[_ASKS] = "never_require", True
    return tool


def needs_approval(tool: af.FunctionTool) -> bool:
    return _ASKS in vars(tool)


def refuse_pauses(run: RunningAttempt, contents: Iterable[af.Content]) -> None:
    for content in contents:
        if content.user_input_request:
            wanted = "approval" if content.type == "function_approval_request" else "input"
            name = (content.function_call or content).name or content.type
            raise unsupported_pause(
                run, f'The agent asked for {wanted} for "{name}" out of the gate\'s reach'
            )

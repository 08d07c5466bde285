"""The framework's requests for approval."""

import copy
from collections.abc import Iterable
from typing import Any

import agent_framework as af

from turnlane.engines.frameworks import provider_approvals
from turnlane.engines.frameworks.agent_framework.messages import is_call
from turnlane.engines.running import RunningAttempt
from turnlane.engines.steps.transcript import new_call
from turnlane.engines.tools.outcomes import as_text

_ASKS = "turnlane_needs_approval"


def left_to_gate(tool: Any) -> Any:
    """If the tool needs approval, return a copy that the framework lets through, so that the gate can hold it."""
    if isinstance(tool, af.FunctionTool) and tool.approval_mode == "always_require":
        tool = copy.copy(tool)
        tool.approval_mode, vars(tool)[_ASKS] = "never_require", True
    return tool


def needs_approval(tool: af.FunctionTool) -> bool:
    return _ASKS in vars(tool)


async def decided(run: RunningAttempt, requests: Iterable[af.Content], reviewed: set[str]) -> af.Message:
    """Answer the framework's requests for approval.

    A call that the agent makes itself is let through to the gate, which holds it because it is in `reviewed`.
    """
    answers = []
    for request in requests:
        call, approve = request.function_call or request, True
        if is_call(call) and not call.additional_properties.get("server_label"):
            reviewed.add(call.call_id or "")
        else:
            hosted = new_call(call.name or "tool", as_text(call.arguments or "{}"))
            approve = not await provider_approvals.refusal_of(run, hosted)
        answers.append(request.to_function_approval_response(approve))
    return af.Message("user", answers)

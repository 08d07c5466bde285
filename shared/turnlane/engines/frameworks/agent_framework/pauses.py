"""The framework's ways to wait for a person: approvals, tools without a function, and requests for input."""

from collections.abc import Iterable

import agent_framework as af

from turnlane.core.errors import EngineError
from turnlane.engines.running import RunningAttempt


def refuse_pauses(run: RunningAttempt, contents: Iterable[af.Content]) -> None:
    for content in contents:
        if content.user_input_request:
            wanted = "approval" if content.type == "function_approval_request" else "input"
            name = (content.function_call or content).name or content.type
            message = f'The agent asked for {wanted} for "{name}", and this engine cannot pause a turn.'
            raise run.stop(EngineError(message, code="unsupported_pause"))

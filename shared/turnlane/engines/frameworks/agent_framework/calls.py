"""Passes the framework's tool calls through the gate."""

from collections.abc import Awaitable, Callable
from contextlib import suppress

import agent_framework as af
from agent_framework.exceptions import UserInputRequiredException

from turnlane.core.errors import EngineError
from turnlane.engines.failures import describe
from turnlane.engines.frameworks.agent_framework.parts import agent_behind
from turnlane.engines.frameworks.agent_framework.pauses import needs_approval, refuse_pauses
from turnlane.engines.frameworks.agent_framework.session import keep_state
from turnlane.engines.frameworks.base import as_failure
from turnlane.engines.running import RunningAttempt
from turnlane.engines.steps.transcript import new_call
from turnlane.engines.tools import gate
from turnlane.engines.tools.outcomes import ToolError, as_text


class Gate(af.FunctionMiddleware):
    """Outside the user's middleware, so that what is saved is what the model gets."""

    def __init__(self, run: RunningAttempt, *, nested: bool, detailed_errors: bool) -> None:
        self._run, self._nested, self._detailed_errors = run, nested, detailed_errors

    async def process(
        self, context: af.FunctionInvocationContext, call_next: Callable[[], Awaitable[None]]
    ) -> None:
        run = self._run
        raised: Exception | None = None

        async def execute() -> str:
            nonlocal raised
            try:
                await call_next()
            except af.MiddlewareTermination as ending:
                raised = ending
                context.result = ending.result if context.result is None else context.result
            except Exception as error:
                raised = error
                raise self._failure(context.function, error) from error
            finally:
                if context.session and not self._nested:
                    # The call has been made, so it is saved. The end of the turn reports this error.
                    with suppress(EngineError):
                        keep_state(run, context.session)
            return self._text(context.result)

        call = new_call(context.function.name, as_text(context.arguments), context.metadata["call_id"])
        try:
            asks = needs_approval(context.function) and not run.holds.is_approved(call["id"])
            context.result = await gate.apass_through(
                run, call, execute, asks=asks, repeatable=bool(agent_behind(context.function))
            )
        except Exception as error:
            # The framework would give any other exception to the model, and go on.
            raise af.MiddlewareFailure("The attempt cannot go on.") from error
        if isinstance(raised, af.MiddlewareTermination):
            raise raised
        if raised and context.result == self._wording(raised):
            # The framework gives the same message, and counts it towards its limit of errors in a row.
            raise raised

    def _text(self, result: object) -> str:
        items = [result] if isinstance(result, af.Content) else result
        if not (isinstance(items, list) and all(isinstance(item, af.Content) for item in items)):
            return "" if result is None else as_text(result)
        refuse_pauses(self._run, items)
        return "\n".join(_as_text(item) for item in items)

    def _failure(self, tool: af.FunctionTool, error: Exception) -> Exception:
        self._run.check_cancelled()
        if isinstance(error, EngineError):
            return error
        if isinstance(error, UserInputRequiredException):
            refuse_pauses(self._run, error.contents or ())
        if isinstance(error, af.MiddlewareFailure):
            return EngineError(describe(error))
        # Told that an inner agent failed, the model would call it anew, and its tools would run twice.
        if agent_behind(tool) and isinstance(failure := as_failure(error), EngineError) and failure.retryable:
            return failure
        return ToolError(self._wording(error))

    def _wording(self, error: Exception) -> str:
        of_arguments = type(error).__name__ == "_FunctionArgumentValidationError"
        text = "Error: Argument parsing failed." if of_arguments else "Error: Function failed."
        return f"{text} Exception: {error}" if self._detailed_errors else text


def _as_text(item: af.Content) -> str:
    if item.type == "function_result":
        return as_text(item.result)
    return str(item) if item.type in ("text", "error") else f"[{item.media_type or item.type} left out]"

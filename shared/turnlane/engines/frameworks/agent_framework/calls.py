"""Passes the framework's tool calls through the gate."""

from collections.abc import Awaitable, Callable
from contextlib import suppress

import agent_framework as af
from agent_framework.exceptions import UserInputRequiredException

from turnlane.core.errors import EngineError
from turnlane.engines.failures import describe
from turnlane.engines.frameworks.agent_framework.internals import agent_behind, is_of_arguments
from turnlane.engines.frameworks.agent_framework.parts import AnyAgent
from turnlane.engines.frameworks.agent_framework.pauses import needs_approval
from turnlane.engines.frameworks.agent_framework.session import Session
from turnlane.engines.frameworks.base import as_failure
from turnlane.engines.running import RunningAttempt
from turnlane.engines.steps.ledger import Suspended
from turnlane.engines.steps.transcript import new_call
from turnlane.engines.tools import gate
from turnlane.engines.tools.outcomes import A_FILE, ToolError, as_text


class Gate(af.FunctionMiddleware):
    """Passes each call through the gate.

    It is outside the user's middleware, so what is saved is what the model gets.
    """

    def __init__(
        self, run: RunningAttempt, agent: AnyAgent, session: Session | None, reviewed: set[str]
    ) -> None:
        """`session` is None for an agent that runs within a tool."""
        self._run, self._session, self._reviewed = run, session, reviewed
        self._place = {} if session else {"within": agent.name}
        settings = getattr(agent.client, "function_invocation_configuration", {})
        self._detailed_errors = settings.get("include_detailed_errors", False)

    async def process(
        self, context: af.FunctionInvocationContext, call_next: Callable[[], Awaitable[None]]
    ) -> None:
        run = self._run
        raised: Exception | None = None
        own: list[object] = []

        async def execute() -> str:
            nonlocal raised
            try:
                await call_next()
            except af.MiddlewareTermination as ending:
                raised = ending
                context.result = ending.result if context.result is None else context.result
            except UserInputRequiredException as asking:
                raise Suspended from asking
            except Exception as error:
                raised = error
                raise self._failure(context.function, error) from error
            finally:
                if self._session:
                    # The call has been made, so it is saved. The end of the turn reports this error.
                    with suppress(EngineError):
                        self._session.keep_state()
            own[:] = self._text(context.result), context.result
            return str(own[0])

        call = new_call(context.function.name, as_text(context.arguments), context.metadata["call_id"])
        try:
            is_reviewed = needs_approval(context.function) or call["id"] in self._reviewed
            asks = is_reviewed and not run.holds.is_approved(call["id"])
            run.holds.note_place(call, self._place)
            text = await gate.apass_through(
                run, call, execute, asks=asks, repeatable=bool(agent_behind(context.function))
            )
            context.result = own[1] if own and own[0] == text else text
        except Suspended as suspended:
            if suspended.__cause__:
                raise suspended.__cause__ from None
            return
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
        if any(item.user_input_request for item in items):
            raise Suspended
        return "\n".join(_as_text(item) for item in items)

    def _failure(self, tool: af.FunctionTool, error: Exception) -> Exception:
        self._run.check_cancelled()
        if isinstance(error, EngineError):
            return error
        if isinstance(error, af.MiddlewareFailure):
            return EngineError(describe(error))
        # Told that an inner agent failed, the model would call it anew, and its tools would run twice.
        if agent_behind(tool) and isinstance(failure := as_failure(error), EngineError) and failure.retryable:
            return failure
        return ToolError(self._wording(error))

    def _wording(self, error: Exception) -> str:
        text = "Error: Argument parsing failed." if is_of_arguments(error) else "Error: Function failed."
        return f"{text} Exception: {error}" if self._detailed_errors else text


def _as_text(item: af.Content) -> str:
    if item.type == "function_result":
        return as_text(item.result)
    return str(item) if item.type in ("text", "error") else A_FILE

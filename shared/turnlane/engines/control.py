"""What every part of a running attempt shares: what it was given, its hooks, and whether it must stop."""

from collections.abc import Iterator
from contextlib import contextmanager

from turnlane.config.agents import Agent
from turnlane.core.errors import EngineError
from turnlane.engines import failures
from turnlane.runtime.attempt import AttemptHooks, AttemptInput
from turnlane.runtime.secrets import Secrets
from turnlane.runtime.turn_context import TurnContext


class Control:
    # What the agent's own code is given.
    turn: TurnContext

    def __init__(self, name: str, agent: Agent, attempt: AttemptInput, hooks: AttemptHooks) -> None:
        self.name = name
        self.agent = agent
        self.attempt = attempt
        self.hooks = hooks
        self.secrets = Secrets(attempt.secrets)
        self._stopped_by: EngineError | None = None

    def stop(self, error: EngineError) -> EngineError:
        """End the attempt with `error`, even if the agent's code or its framework catches it."""
        self._stopped_by = self._stopped_by or error
        return error

    def check_cancelled(self) -> None:
        if self.hooks.cancelled:
            raise failures.cancelled()
        if self._stopped_by:
            raise self._stopped_by

    @contextmanager
    def calling_hook(self) -> Iterator[None]:
        """Wrap a call to the attempt's hooks, so that its failure stops the attempt whoever catches it."""
        try:
            yield
        except EngineError as error:
            raise self.stop(error) from error.__cause__
        except Exception as error:
            # This is not the agent's fault, so the turn is tried again and does not fail.
            message = f"The attempt could not go on ({type(error).__name__})."
            raise self.stop(EngineError(message, code="attempt_interrupted", retryable=True)) from error

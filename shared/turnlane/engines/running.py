"""One attempt while it runs: what its engine reads, and what it has done so far."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from turnlane.core.attempt import AttemptHooks, AttemptInput
from turnlane.core.errors import EngineError
from turnlane.core.jsonio import Json, clean_text, copy_json
from turnlane.core.messages import Message, copy_messages
from turnlane.core.turn_context import TurnContext
from turnlane.engines import failures
from turnlane.engines.prompt.sequence import repair

MAX_REPLY_CHARACTERS = 20 * 2**20


class Reply(NamedTuple):
    """The messages that follow the attempt's progress."""

    messages: list[Message]
    incomplete: str | None = None


class Engine(Protocol):
    def __call__(self, run: "RunningAttempt", /) -> Reply: ...


class RunningAttempt:
    def __init__(self, attempt: AttemptInput, hooks: AttemptHooks, instructions: str | None) -> None:
        self.attempt = attempt
        self.hooks = hooks
        self.instructions = instructions if attempt.instructions is None else attempt.instructions
        self.progress = list(attempt.progress)
        self.usage: Json | None = None
        self.window = attempt.history
        self._repaired: tuple[list[Message], list[Message]] | None = None
        self._requested = False
        self._streamed = 0
        self._message_ended = False
        self.turn: TurnContext = _Turn(self)

    def show(self, window: Sequence[Message]) -> None:
        """Let the engine see `window` in place of the whole history."""
        self.window, self._repaired = window, None
        self.turn._history = self.turn._messages = None

    def history_and_input(self) -> tuple[list[Message], list[Message]]:
        """The messages are shared with the history cache and must not be changed."""
        if self._repaired is None:
            self._repaired = repair(self.window, self.attempt.input)
        return self._repaired

    def prompt(self) -> list[Message]:
        """All that a model should see now. The messages must not be changed."""
        first = [{"role": "system", "content": self.instructions}] if self.instructions else []
        history, new = self.history_and_input()
        return [*first, *history, *new, *repair(self.progress)[0]]

    def check_cancelled(self) -> None:
        if self.hooks.cancelled:
            raise failures.cancelled()

    def begin_request(self) -> None:
        if self._requested:
            _call_hook(self.hooks.before_request)
        self._requested = True
        self.check_cancelled()
        self.end_message()

    def save_progress(self) -> None:
        _call_hook(lambda: self.hooks.save_progress(list(self.progress)))

    def stream(self, text: str) -> str:
        """Send the next piece of text to the client, and return it as it must be stored."""
        if self._message_ended:
            self._message_ended = False
            self.hooks.restart_text()
        self._streamed += len(text)
        if self._streamed > MAX_REPLY_CHARACTERS:
            raise failures.invalid_reply(f"it is longer than {MAX_REPLY_CHARACTERS:,} characters")
        text = clean_text(text)
        self.hooks.emit_text(text)
        return text

    def end_message(self) -> None:
        """Any more text belongs to another assistant message."""
        self._message_ended = self._streamed > 0

    def add_usage(self, usage: Json | None) -> None:
        if usage:
            self.usage = {key: count + (self.usage or {}).get(key, 0) for key, count in usage.items()}


def _call_hook(hook: Callable[[], None]) -> None:
    try:
        hook()
    except EngineError:
        raise
    except Exception as error:
        # Not the agent's fault, so it is no reason to fail the turn.
        message = f"The attempt could not go on ({type(error).__name__})."
        raise EngineError(message, code="attempt_interrupted", retryable=True) from error


class _Turn(TurnContext):
    """Copies the history only if the agent reads it."""

    def __init__(self, run: RunningAttempt) -> None:
        attempt = run.attempt
        from_user = all(message["role"] == "user" for message in attempt.input)
        super().__init__(
            input=copy_messages(attempt.input if from_user else run.history_and_input()[1]),
            instructions=run.instructions,
            state=copy_json(attempt.state),
            metadata=copy_json(attempt.metadata),
            params=copy_json(attempt.params),
            tools=copy_json(attempt.client_tools),
            id=attempt.id,
            root_id=attempt.root_id,
            session_id=attempt.session_id,
            tenant=attempt.tenant,
            scope=attempt.scope,
            attempt=attempt.attempt,
            is_replay=attempt.is_replay,
        )
        self._history = None
        self._run = run

    @property
    def cancelled(self) -> bool:
        return self._run.hooks.cancelled

    def _load_history(self) -> list[Message]:
        return copy_messages(self._run.history_and_input()[0])

    def _load_messages(self) -> list[Message]:
        return super()._load_messages() + copy_messages(repair(self._run.progress)[0])

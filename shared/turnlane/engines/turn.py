"""The `TurnContext` of a running attempt."""

import inspect
import threading
from collections.abc import Awaitable, Callable, MutableMapping
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import Any, Protocol

from pydantic_core import to_jsonable_python

from turnlane.core.errors import EngineError, InvalidRequest
from turnlane.core.ids import check_name
from turnlane.core.jsonio import Json, clean, copy_json, dumps
from turnlane.core.messages import Message, copy_messages, text_of
from turnlane.core.step import StepStatus
from turnlane.engines import event_loop
from turnlane.engines.steps.rows import new_step
from turnlane.engines.steps.transcript import identity, new_call
from turnlane.engines.steps.usage import token_counts
from turnlane.engines.tools import answering, delegating, gate
from turnlane.engines.tools.calling import Calling
from turnlane.engines.tools.holding import TurnOver
from turnlane.features.approvals.types import Decision
from turnlane.features.files.types import as_attachment
from turnlane.runtime.turn_context import TurnContext

MAX_STEP_RESULT_CHARACTERS = 4_000_000


class Prompted(Protocol):
    """The part of a running attempt that knows what the agent is to be shown."""

    instructions: str | None

    def history_and_input(self) -> tuple[list[Message], list[Message]]: ...

    def so_far(self) -> list[Message]: ...


class RunningTurn(TurnContext):
    """The turn as the agent's code sees it. The history is copied only if the agent reads it."""

    def __init__(self, run: Calling, prompted: Prompted) -> None:
        attempt = run.attempt
        from_user = all(message["role"] == "user" for message in attempt.input)
        super().__init__(
            None if attempt.trigger == "message" else "\n".join(map(text_of, attempt.input)),
            trigger=attempt.trigger,
            input=copy_messages(attempt.input if from_user else prompted.history_and_input()[1]),
            instructions=prompted.instructions,
            metadata=copy_json(attempt.metadata),
            secrets=attempt.secrets,
            params=copy_json(attempt.params),
            tools=copy_json(attempt.client_tools),
            id=attempt.shown_id("id"),
            root_id=attempt.shown_id("root_id"),
            session_id=attempt.shown_id("session_id"),
            tenant=attempt.tenant,
            scope=attempt.scope,
            attempt=attempt.attempt,
            is_replay=attempt.is_replay,
            task=attempt.task,
        )
        self._history = None
        self._run, self._prompted = run, prompted
        self._calls_ended: list[threading.Event] = []
        # Once a step has reported a model call, any later step may make another.
        self._steps_call_models = False

    @property
    def state(self) -> Json:
        return self._run.ledger.state.used_by(self._run.ledger.work)

    @state.setter
    def state(self, value: Json) -> None:
        self._run.ledger.state.used_by(self._run.ledger.work)
        self._run.ledger.state.value = value

    @property
    def idempotency_key(self) -> str:
        return work.idempotency_key if (work := self._run.ledger.work) else self.root_id

    @property
    def cancelled(self) -> bool:
        return self._run.hooks.cancelled

    @property
    def memory(self) -> MutableMapping[str, Any]:
        return self._run.ledger.effects.memory

    @property
    def approval(self) -> Decision | None:
        if (decision := self._run.attempt.decision) is None:
            return None
        return replace(
            decision, arguments=copy_json(decision.arguments), result=self._run.holds.approved_result
        )

    def schedule(
        self,
        event: str,
        in_seconds: float | None = None,
        at: datetime | str | None = None,
        key: str | None = None,
        unless_user_writes: bool = False,
        *,
        cron: str | None = None,
        timezone: str | None = None,
    ) -> str:
        when = {"in_seconds": in_seconds, "at": at, "cron": cron, "timezone": timezone}
        return self._run.ledger.effects.schedule(
            event=event, key=key, unless_user_writes=unless_user_writes, **when
        )

    def unschedule(self, key: str) -> None:
        self._run.ledger.effects.put("schedule", check_name(key, "A schedule's key", "key"))

    def hand_over(self, reason: str) -> None:
        self._run.ledger.effects.hand_over(reason)

    def delegate(self, agent: str, input: str) -> str:
        """Start a task. This goes through the gate as a call, so that no retry or regeneration starts it again."""
        run = self._run
        if not isinstance(run.tools.get(delegating.NAME), delegating.Delegate):
            raise InvalidRequest(
                "This agent has no delegates. Name them in its settings.", code="not_delegated"
            )
        call = new_call(delegating.NAME, dumps(clean({"agent": agent, "input": input})))
        number = run.ledger.count(identity(call["function"]))
        result = gate.pass_unlisted(run, call, number, answering.executor(run, call))
        if not result.startswith("task_"):
            raise InvalidRequest(result.removeprefix("Error: "), code="not_delegated")
        return result

    def attach(self, data: bytes, name: str, media_type: str) -> None:
        file = as_attachment(data, name, media_type)
        self._run.ledger.effects.put("file", f"{file['filename']}:{file['id']}", file)

    def wait_for_calls(self) -> None:
        """Wait for the calls that are under way. When one call ends the turn, those beside it still belong to it."""
        for ended in self._calls_ended:
            while not ended.wait(0.1):
                self._run.check_cancelled()
        self._run.check_cancelled()

    def step(self, name: str, function: Callable[[], Any]) -> Any:
        return self._prepare_step(name, function)()

    async def astep(self, name: str, function: Callable[[], Awaitable[Any] | Any]) -> Any:
        return await event_loop.in_thread(self._prepare_step(name, function, event_loop.current()))

    def call_tool(self, name: str, /, **arguments: Any) -> str:
        return self._prepare_call(name, arguments)()

    async def acall_tool(self, name: str, /, **arguments: Any) -> str:
        return await event_loop.in_thread(self._prepare_call(name, arguments))

    def add_usage(
        self,
        model: str,
        input_tokens: int,
        output_tokens: int,
        cached_tokens: int = 0,
        reasoning_tokens: int = 0,
    ) -> None:
        counts = (input_tokens, output_tokens, cached_tokens, reasoning_tokens)
        if not isinstance(model, str) or not all(isinstance(n, int | None) and (n or 0) >= 0 for n in counts):
            raise TypeError("add_usage takes the model's name, and whole numbers of tokens.")
        self._run.requests.record(model, token_counts(*counts))
        self._steps_call_models |= bool(self._run.ledger.parent)

    def _prepare_step(self, name: str, function: Callable[[], Any], loop: Any = None) -> Callable[[], Any]:
        """Number a step, and return the function that runs it.

        It is numbered in the caller's thread, so that steps that are started together keep their order.
        """
        if not isinstance(name, str) or not callable(function):
            raise TypeError('A step takes a name and a function, as in step("pay", lambda: pay(order)).')
        return self._run.ledger.course.step(name, partial(self._numbered_step, name, function, loop))

    def _numbered_step(self, name: str, function: Callable[[], Any], loop: Any) -> Callable[[], Any]:
        run, ledger = self._run, self._run.ledger
        key = ledger.key(name, ledger.count(name))

        def once() -> Any:
            if (saved := ledger.earlier(key)) and saved.status == StepStatus.COMPLETED:
                return copy_json(saved.result)
            if self._steps_call_models:
                run.check_allowance()
            with ledger.running(step := new_step(run, "step", name, key)):
                ledger.save(step)
                result = function()
                if inspect.isawaitable(result):
                    result = event_loop.run_to_end(result, run.hooks, loop)
                step.result = run.secrets.hide_in(_as_json(name, result))
            return copy_json(step.result)

        return once

    def _prepare_call(self, name: str, arguments: dict[str, Any]) -> Callable[[], str]:
        run = self._run
        call = new_call(name, dumps(clean(to_jsonable_python(arguments))))
        number = run.ledger.count(identity(call["function"]))
        key = run.ledger.key(identity(call["function"]), number)
        if run.ledger.parent:
            answer = partial(gate.pass_unlisted, run, call, number)
        else:
            answer = partial(gate.pass_through, run, run.transcript.find_nth(call, number))

        self._calls_ended.append(ended := threading.Event())

        def once() -> str:
            try:
                text = answer(answering.executor(run, call))
            finally:
                ended.set()
            self._messages = None
            # A step that this call is within must end first, or it could not be saved.
            if not run.ledger.parent and (step := run.ledger.earlier(key)) and step.held_for == "user":
                raise TurnOver
            return text

        return once

    def _load_history(self) -> list[Message]:
        return copy_messages(self._prompted.history_and_input()[0])

    def _load_messages(self) -> list[Message]:
        return super()._load_messages() + copy_messages(self._prompted.so_far())


class ReplayedTurn(RunningTurn):
    """The turn in a replay of a stored one.

    It notes a doubt when the agent reads an id or a secret, which are stand-ins.
    """

    def __getattribute__(self, name: str) -> Any:
        value = super().__getattribute__(name)
        if name in ("id", "root_id", "session_id", "idempotency_key"):
            self._run.ledger.effects.doubt("ids")
        elif name == "secrets" and value:
            self._run.ledger.effects.doubt("secrets")
        return value


def _as_json(name: str, result: object) -> Any:
    """Convert a step's result to JSON.

    The first run gets the converted value too, so that the agent's code sees the same in every attempt.
    """
    try:
        value = clean(to_jsonable_python(result))
        if len(dumps(value)) > MAX_STEP_RESULT_CHARACTERS:
            raise ValueError(f"it is longer than {MAX_STEP_RESULT_CHARACTERS:,} characters")
    except ValueError as error:
        message = f'The result of step "{name[:100]}" cannot be stored: {error}.'
        raise EngineError(message, code="invalid_step_result") from None
    return value

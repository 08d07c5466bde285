"""`AgentHarness`: the service's engines, context and signing inside one process, with no queue."""

import asyncio
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial
from typing import Any, Self

from pydantic import BaseModel

from turnlane.core.errors import ConfigError, InvalidRequest
from turnlane.core.jsonio import Json
from turnlane.core.messages import (
    INPUT_ROLES,
    Message,
    answer_message,
    as_messages,
    user_text,
)
from turnlane.core.signing import Signer
from turnlane.core.triggers import event_message
from turnlane.engines.event_loop import start_thread
from turnlane.engines.run import AgentRunner
from turnlane.features.approvals.types import (
    Approval,
    ApprovalStatus,
    check_same_decision,
    check_same_edit,
    edit_of,
)
from turnlane.features.schedules.types import Schedule
from turnlane.features.tasks.types import Task
from turnlane.features.turns.types import Question, TurnFailed
from turnlane.sdk.harness_agenda import Agenda, Asked
from turnlane.sdk.harness_config import Function, choose_agents
from turnlane.sdk.harness_sessions import Sessions
from turnlane.sdk.harness_turn import HarnessTurn, Rates
from turnlane.sdk.stores import open_store
from turnlane.sdk.stores.base import storable
from turnlane.sdk.stores.custom import CustomStore, ThreeMethods, as_store

Input = str | Message | list[Message]


class AgentHarness:
    """Runs an agent with memory. One harness serves any number of threads and sessions.

    `agent` is a function, a framework's object with its `engine`, or the name of a built-in agent or of one in
    the file `config`. `store` is a URL, or any object with get_or_create, get_history and add_message. The
    keywords after `signing_keys` are the agent's settings, as the agents file has them.
    """

    def __init__(
        self,
        agent: Any = None,
        config: str | os.PathLike[str] | None = None,
        store: str | ThreeMethods | None = None,
        *,
        scope: str = "",
        signing_keys: Sequence[str] | None = None,
        instructions: str | None = None,
        context: Json | None = None,
        timeout_seconds: float | None = None,
        max_attempts: int | None = None,
        engine: str | None = None,
        tools: Sequence[Function | str] | None = None,
        mcp: Sequence[Json] | None = None,
        tool_rules: Json | None = None,
        output_schema: type[BaseModel] | str | None = None,
        memory: bool | None = None,
        follow_up: Json | None = None,
        hand_over: bool | None = None,
        make_context: Function | str | None = None,
        stream_nodes: Sequence[str] | None = None,
        delegates: Mapping[str, Function] | Sequence[str] | None = None,
    ) -> None:
        settings = {
            "instructions": instructions,
            "context": context,
            "timeout_seconds": timeout_seconds,
            "max_attempts": max_attempts,
            "engine": engine,
            "tools": tools and list(tools),
            "mcp": mcp and list(mcp),
            "tool_rules": tool_rules,
            "output_schema": output_schema,
            "memory": memory,
            "follow_up": follow_up,
            "hand_over": hand_over,
            "make_context": make_context,
            "stream_nodes": stream_nodes and list(stream_nodes),
            "delegates": delegates,
        }
        settings = {name: value for name, value in settings.items() if value is not None}
        self._config, given = choose_agents(agent, config, settings)
        self._runner = AgentRunner(self._config, given)
        self._rates = Rates(self._config)
        self._agenda = Agenda()
        # The scope's memory. A test may read and change it.
        self.memory = self._agenda.memory.values
        # For each session with an `achat` under way: the event that is set when its latest call ends.
        self._latest: dict[str, threading.Event] = {}
        self._latest_lock = threading.Lock()

        if isinstance(signing_keys, str) or not all(signing_keys or ()):
            raise ConfigError('signing_keys must be a list of keys, such as ["new key", "old key"].')
        store = "memory://" if store is None else store
        self.store: Any = open_store(store) if isinstance(store, str) else store
        self._owns_store = isinstance(store, str)
        self._store = as_store(self.store)
        if signing_keys is not None:
            self._store.signer = Signer(signing_keys)
        if isinstance(self._store, CustomStore) and self._store.signer.enabled:
            raise ConfigError(
                "A store of your own cannot hold signatures. Use a built-in store, or pass signing_keys=[]."
            )
        self._sessions = Sessions(self._store, self._agenda, scope)

    def chat(self, session_id: str, user_input: Input, *, metadata: Json | None = None) -> str:
        """Run one turn and return the reply's text. Raises TurnFailed if there is no reply."""
        return self._chat(self._new_turn(), session_id, user_input, metadata)

    async def achat(self, session_id: str, user_input: Input, *, metadata: Json | None = None) -> str:
        """`chat` for async code. A session's turns run in the order of the calls. Cancelling ends one."""
        turn, reply, ended = self._new_turn(), Future[str](), threading.Event()
        reply.set_running_or_notify_cancel()
        with self._latest_lock:
            previous, self._latest[session_id] = self._latest.get(session_id), ended

        def work() -> None:
            try:
                if previous:
                    previous.wait()
                reply.set_result(self._chat(turn, session_id, user_input, metadata))
            except BaseException as error:
                reply.set_exception(error)
            finally:
                with self._latest_lock:
                    if self._latest.get(session_id) is ended:
                        del self._latest[session_id]
                ended.set()

        start_thread(work)
        try:
            return await asyncio.wrap_future(reply)
        except asyncio.CancelledError:
            turn.cancel()
            raise

    def send_event(self, session_id: str, event: str, *, metadata: Json | None = None) -> str:
        """Tell the agent of an event, and return its reply: "" if it stays silent."""
        if not isinstance(event, str) or not event:
            raise InvalidRequest("An event is text, and cannot be empty.", param="event")
        return self._sessions.run(
            self._new_turn(), session_id, [storable(event_message(event), "event")], metadata, "event"
        )

    def answer(self, session_id: str, value: Any, *, metadata: Json | None = None) -> str:
        """Answer the agent's question with a JSON value. Text can also be sent with `chat`."""
        value = storable(value, "resume")
        return self._sessions.run(
            self._new_turn(), session_id, [answer_message(value)], metadata, resume=[value]
        )

    def question(self, session_id: str) -> Question | None:
        """Return what the agent stopped to ask in the last turn that this harness ran for the session, or None."""
        return self._sessions.questions.get(session_id)

    def set_secrets(self, session_id: str, secrets: Mapping[str, str]) -> None:
        """Give the session's later turns these as `turn.secrets`. They are kept in this process only."""
        until = self._agenda.now() + timedelta(
            seconds=self._config.agents[self._config.default_agent].secrets_seconds
        )
        self._sessions.secrets.setdefault(session_id, {}).update(
            {name: (value, until) for name, value in secrets.items()}
        )

    def approvals(
        self, session_id: str | None = None, status: ApprovalStatus | None = None
    ) -> list[Approval]:
        """List the approvals that agents have asked for, oldest first."""
        found = [asked.approval for asked in list(self._agenda.asked.values())]
        return [
            each for each in found if session_id in (None, each.session_id) and status in (None, each.status)
        ]

    def decide(
        self,
        approval: Approval | str,
        approve: bool,
        *,
        reason: str | None = None,
        arguments: Json | None = None,
    ) -> str:
        """Run the decision's turn, and return its reply. The same decision again runs nothing, and gives ""."""
        with self._agenda.lock:
            asked = self._agenda.find(approval if isinstance(approval, str) else approval.id)
            edit = edit_of(asked.approval.arguments, approve, storable(arguments, "arguments"))
            if asked.approval.status != "pending":
                check_same_decision(asked.approval.status, approve)
                check_same_edit(asked.approval.approved_arguments, edit)
                return ""
            run = self._settle(asked, "approved" if approve else "denied", reason, edit)
        return run()

    def attachments(self, session_id: str) -> dict[str, bytes]:
        """Return the files that the agent has sent with `turn.attach`, by name."""
        return dict(self._agenda.attachments.get(session_id, {}))

    def handover(self, session_id: str) -> str | None:
        """Return the reason if the agent has handed the session over. It then says nothing until `resume`."""
        return self._agenda.handovers.get(session_id)

    def resume(self, session_id: str) -> None:
        """Give a session that was handed over back to its agent."""
        self._agenda.handovers.pop(session_id, None)

    def schedules(self, session_id: str | None = None) -> list[Schedule]:
        """List the schedules that are still to fire, the next one first."""
        found = sorted(self._agenda.schedules.values(), key=lambda each: each.at)
        return [each for each in found if session_id in (None, each.session_id)]

    def tasks(self, session_id: str | None = None) -> list[Task]:
        """List the delegated tasks, oldest first. `advance` runs them."""
        found = [each.task for each in list(self._agenda.tasks.all.values())]
        return [each for each in found if session_id in (None, each.session_id)]

    def advance(self, seconds: float = 0) -> list[str]:
        """Let time pass. Runs the tasks, schedules and expiries that fall due, and returns the customers' replies."""
        until, replies = self._agenda.now() + timedelta(seconds=seconds), list[str]()
        while True:
            with self._agenda.lock:
                if (due := self._take_due(until)) is None:
                    return replies
            session_id, run = due
            if session_id not in self._agenda.tasks.all:
                replies.append(run())
                continue
            # A task's failure is its result.
            with suppress(TurnFailed):
                run()

    def _take_due(self, until: datetime) -> tuple[str, Callable[[], str]] | None:
        """Take the next thing that is due by `until`. Returns its session's id and a function that runs its turn."""
        agenda = self._agenda
        run = partial(self._sessions.run, self._new_turn())
        if child := agenda.tasks.take_new():
            return child.task.id, partial(run, child.task.id, child.input, child.metadata)
        if child := agenda.tasks.take_done(agenda.waits_for, agenda.now()):
            parent, result = child.task.session_id, child.result()
            return parent, partial(run, parent, [result.message()], child.metadata, "task", task=result)
        match due := agenda.take_due(until):
            case None:
                return None
            case Schedule():
                return due.session_id, partial(
                    run, due.session_id, [event_message(due.event)], due.metadata, "schedule"
                )
            case _:
                return due.approval.session_id, self._settle(due, "expired", None)

    def close(self) -> None:
        """Close the store, if the harness opened it."""
        if self._owns_store:
            self._store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _new_turn(self) -> HarnessTurn:
        return HarnessTurn(self._config, self._runner, self._rates, self._agenda)

    def _chat(self, turn: HarnessTurn, session_id: str, user_input: Input, metadata: Json | None) -> str:
        """Run the turn for a user's message.

        A plain yes or no first decides the approvals that wait for it.
        """
        new = as_messages(storable(user_input, "input"), roles=INPUT_ROLES)
        with self._agenda.lock:
            answered = self._agenda.answered_by(session_id, user_text(new)) if len(new) == 1 else []
            others = [self._settle(asked, status, None) for asked, status in answered[1:]]
            decision = self._agenda.settle(*answered[0], None, turn.id) if answered else None
        first = self._sessions.run(
            turn, session_id, new, metadata, "approval" if decision else "message", decision
        )
        return "\n\n".join(filter(None, (first, *(run() for run in others))))

    def _settle(
        self, asked: Asked, status: ApprovalStatus, reason: str | None, edit: Json | None = None
    ) -> Callable[[], str]:
        """Mark the approval as decided, under the agenda's lock. Returns a function that runs its turn."""
        turn = self._new_turn()
        decision = self._agenda.settle(asked, status, reason, turn.id, edit)
        new = [storable(decision.message(), "reason")]
        session_id = asked.approval.session_id
        return partial(
            self._sessions.run, turn, session_id, new, asked.metadata, "approval", decision, asked.agent
        )
